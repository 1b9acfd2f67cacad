// Elements, sizes, axes and the tooltip. Names from a log only ever become text nodes.
/* exported html, svg, size, exact, count, colour, legend, onHover, frame, stairs, lastAtMost, fitText */

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === 'style') Object.assign(element.style, value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child !== null));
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

function size(bytes) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB', 'EiB'];
  let unit = 0;
  let value = bytes;
  for (; Math.abs(value) >= 1023.5; unit++) value /= 1024;
  const decimals = unit === 0 || value >= 99.95 ? 0 : 1 + Number(value < 9.995);
  return `${value.toFixed(decimals)} ${units[unit]}`;
}

function count(number) {
  return number.toLocaleString('en-US');
}

function exact(bytes) {
  return bytes < 1024 ? size(bytes) : `${size(bytes)} (${count(bytes)} bytes)`;
}

function colour(index) {
  return `var(--c${index % 8})`;
}

function swatch(fill) {
  return fill ? html('span', {class: 'swatch', style: {background: fill}}) : null;
}

// Entries are [label, fill].
function legend(entries) {
  return html('div', {class: 'legend'}, entries.map(([label, fill]) => html('span', {}, swatch(fill), label)));
}

// `describe` gives a title and rows of [label, value, fill].
function onHover(element, describe) {
  const tooltip = document.querySelector('#tooltip');
  element.addEventListener('mousemove', (event) => {
    const {title, rows} = describe(event);
    tooltip.replaceChildren(html('strong', {}, title), ...rows.map(([label, value, fill]) =>
      html('div', {}, html('span', {}, swatch(fill), label), html('span', {}, value))));
    tooltip.hidden = false;
    const left = event.clientX + 16 + tooltip.offsetWidth > window.innerWidth;
    tooltip.style.left = `${Math.max(4, left ? event.clientX - 16 - tooltip.offsetWidth : event.clientX + 16)}px`;
    tooltip.style.top = `${Math.max(4, Math.min(event.clientY + 16, window.innerHeight - tooltip.offsetHeight - 8))}px`;
  });
  element.addEventListener('mouseleave', () => {
    tooltip.hidden = true;
  });
  return element;
}

// Round numbers of KiB, MiB and so on, from zero.
function sizeTicks(highest, wanted) {
  const unit = 1024 ** Math.max(0, Math.floor(Math.log2(Math.max(1, highest / wanted)) / 10));
  const step = unit * [1, 2, 5, 10, 20, 50, 100, 200, 512, 1024].find((each) => each * unit * wanted >= highest);
  return Array.from({length: Math.floor(highest / step) + 1}, (_, i) => i * step);
}

// A chart with bytes up the side. `labels` are [position, text] along the bottom; those that would collide are dropped.
// `describe` is given the position under the pointer.
function frame({width, height, from, to, highest, labels, title, describe}) {
  const margin = {left: 70, right: 16, top: 22, bottom: 24};
  const x = (value) => margin.left + (value - from) / Math.max(to - from, 1) * (width - margin.left - margin.right);
  const y = (bytes) => height - margin.bottom - bytes / Math.max(highest, 1) * (height - margin.top - margin.bottom);
  const plot = svg('g', {});
  const cursor = svg('line', {class: 'cursor', y1: margin.top, y2: y(0), visibility: 'hidden'});
  const root = svg('svg', {'viewBox': `0 0 ${width} ${height}`, 'role': 'img', 'aria-label': title});
  for (const tick of sizeTicks(highest, Math.max(4, Math.floor(height / 50)))) {
    root.append(svg('line', {class: 'grid', x1: margin.left, x2: width - margin.right, y1: y(tick), y2: y(tick)}),
        svg('text', {'x': margin.left - 8, 'y': y(tick) + 4, 'text-anchor': 'end'}, size(tick).replace(/[\d.]+/, Number)));
  }
  let freeFrom = 0;
  for (const [position, text] of labels) {
    if (x(position) < freeFrom || x(position) + text.length * 7 > width) continue;
    root.append(svg('line', {class: 'grid', x1: x(position), x2: x(position), y1: margin.top, y2: y(0) + 16}),
        svg('text', {x: x(position) + 4, y: height - 7}, text));
    freeFrom = x(position) + text.length * 7 + 12;
  }
  root.append(plot, cursor);
  onHover(root, (event) => {
    const box = root.getBoundingClientRect();
    const at = Math.min(Math.max((event.clientX - box.left) / box.width * width, x(from)), x(to));
    build(cursor, {x1: at, x2: at, visibility: 'visible'}, []);
    return describe(from + (at - x(from)) / Math.max(x(to) - x(from), 1) * (to - from));
  });
  root.addEventListener('mouseleave', () => cursor.setAttribute('visibility', 'hidden'));
  return {root, plot, x, y};
}

// A path through [x, y] points, each level holding until the next, and the last until `end`.
function stairs(points, end) {
  return points.map(([x, y], i) => `${i === 0 ? `M${x.toFixed(1)},` : `H${x.toFixed(1)}V`}${y.toFixed(1)}`).join('') + `H${end}`;
}

function lastAtMost(items, key, limit) {
  const after = items.findIndex((item) => item[key] > limit);
  return items[after < 0 ? items.length - 1 : Math.max(0, after - 1)];
}

function fitText(text, pixels) {
  const room = Math.floor((pixels - 10) / 7.4);
  if (text.length <= room) return text;
  return room < 4 ? '' : `${text.slice(0, room - 1)}…`;
}
