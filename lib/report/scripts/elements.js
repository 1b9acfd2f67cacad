// Makes elements. Names from a log only ever become text nodes.
/* exported html, svg, prose, breakable, note, swatch, legend, switcher */

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === 'style') Object.assign(element.style, value);
    else if (name.startsWith('on')) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child !== null));
  return element;
}

function html(tag, attributes, ...children) {
  return build(document.createElement(tag), attributes, children);
}

// Taken from an element, so that the page names no URL at all.
const SVG_NAMESPACE = document.querySelector('#svg-sample').content.firstChild.namespaceURI;

function svg(tag, attributes, ...children) {
  return build(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);
}

// A sentence, with what it has in backticks as code.
function prose(text) {
  return text.split(/`([^`]+)`/).map((part, i) => (i % 2 === 1 ? html('code', {}, part) : part));
}

// A name that wraps after its slashes.
function breakable(name) {
  return name.split('/').map((part, i) => (i === 0 ? part : ['/', html('wbr', {}), part]));
}

function note(text) {
  return html('p', {class: 'note'}, prose(text));
}

function swatch(fill) {
  return fill ? html('span', {class: 'swatch', style: {background: fill}}) : null;
}

// Entries have a name and a fill.
function legend(entries) {
  return html('div', {class: 'legend'}, entries.map(({name, fill}) => html('span', {}, swatch(fill), name)));
}

// A row of buttons of which one is pressed. `onChange` gets its position.
function switcher(label, choices, pressed, onChange) {
  const buttons = choices.map((choice, i) => html('button', {type: 'button', onclick: () => choose(i)}, choice));
  const mark = (chosen) => buttons.forEach((button, i) => button.setAttribute('aria-pressed', i === chosen));
  function choose(chosen) {
    mark(chosen);
    onChange(chosen);
  }
  mark(pressed);
  const element = html('div', {'class': 'switcher', 'role': 'group', 'aria-label': label}, html('span', {}, label), buttons);
  return {element, choose};
}
