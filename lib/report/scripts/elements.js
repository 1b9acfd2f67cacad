// What the rest is made of: elements, numbers and tables.
/* exported html, svg, prose, note, swatch, legend, switcher, size, exact, count, countOf, percent, sum, clamp, runningSums, lastAtMost,
   highestBetween, capitalised, heading, scrolling, columnHelp, textCell, blocks, LATER_NAME */

// Makes elements. Names from a log only ever become text nodes.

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

function capitalised(text) {
  return text[0].toUpperCase() + text.slice(1);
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

// Numbers: how they are written, and some sums and searches.

// As the commands round: a number that is exactly halfway goes to the even digit, where toFixed() goes up.
function fixed(number, decimals) {
  const halfway = number.toFixed(decimals + 60).match(/^(.*[02468])\.?50{59}$/);
  return halfway ? halfway[1] : number.toFixed(decimals);
}

function size(bytes) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB', 'EiB'];
  let unit = 0;
  let value = bytes;
  for (; Math.abs(value) >= 1023.5; unit++) value /= 1024;
  let decimals = 2;
  if (Math.abs(value) >= 9.995) decimals = 1;
  if (Math.abs(value) >= 99.95 || unit === 0) decimals = 0;
  return `${fixed(value, decimals)} ${units[unit]}`;
}

function count(number) {
  return number.toLocaleString('en-US');
}

function countOf(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? '' : 's'}`;
}

function exact(bytes) {
  return Math.abs(bytes) < 1024 ? size(bytes) : `${size(bytes)} (${count(bytes)} bytes)`;
}

function percent(part, whole) {
  return `${fixed(part / Math.max(whole, 1) * 100, 1)}%`;
}

function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}

function clamp(number, least, most) {
  return Math.min(Math.max(number, least), most);
}

function runningSums(differences) {
  let total = 0;
  return differences.map((difference) => (total += difference));
}

// The index of the last of these ascending numbers that is no more than `limit`; 0 if none is.
function lastAtMost(numbers, limit) {
  let [low, high] = [0, numbers.length - 1];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (numbers[middle] <= limit) low = middle;
    else high = middle - 1;
  }
  return low;
}

// The index of the first of the highest, with both ends included.
function highestBetween(numbers, first, last) {
  let highest = first;
  for (let i = first; i <= last; i++) {
    if (numbers[i] > numbers[highest]) highest = i;
  }
  return highest;
}

// Sentences and tables as the commands print them, and what their columns mean.

const LATER_NAME = 'A later kernel wrote into the same buffer, or passed it on, and that is often the name that you know it by.';

const COLUMN_MEANINGS = new Map(Object.entries({
  'KERNEL': 'The op that allocated the memory, or the variable that it holds.',
  'SOURCE': 'The line of your code. For a kernel, it is where the op was written, or where its layer was made.',
  'LAYER': 'The Keras layer. A gradient belongs to its forward layer.',
  'ROLE': 'What the memory is for. Scratch is made and freed within one kernel, and other is what the log does not explain.',
  'ROLES AT PEAK': 'What its memory at the peak was for, the largest part first.',
  'LATER NAME': LATER_NAME,
  'SIZE': 'What the allocator gave, padding included. Among roles, padding has a row of its own.',
  'BYTES': 'The size, exactly.',
  'REQUESTED': 'What was asked for, without padding.',
  'BUFFERS': 'How many buffers the row adds up.',
  'LARGEST': 'The type and shape of the largest of them.',
  'TENSOR': 'The type and shape of a typical one.',
  'COUNT': 'How many buffers it allocated in the whole run.',
  'ALLOCATED': 'All that it allocated in the whole run, whether freed or not.',
  'AT PEAK': 'What it held when the allocator peaked. These add up to the peak.',
  'AT LOGGED PEAK': 'What it held when the part of the memory that the log shows was highest.',
  'OWN PEAK': 'The most that it held at any one time.',
  'TEMPORARY': 'What it allocated that was freed before the next step or call began.',
  'PADDING': 'What the allocator gave beyond the requests.',
  'REPORTED PEAK': 'The allocator’s own figure, from its trace, a dump or a profile. It may be from before the log began.',
  'VERDICT': 'Growing, stable (weights, caches) or undecided.',
  'PHASE': 'A part of the program. One that begins with > is inside the one above it.',
  'ITERATIONS': 'How often its loop went round, in all.',
  'BOUND': 'What it holds when it is full.',
  'CAUSE': 'Why the job ran out of memory. The advice follows from it.',
  'THE POOL': 'Its state at that moment, whatever led to it.',
  'PER STEP': 'How much more it holds with each step, on average.',
  'HELD BY': 'The path from your code to the memory.',
  'RELEASED IN': 'The step in which the pile was freed.',
  'LIMIT': 'The most that the allocator may take.',
  'FREE': 'The limit, less what is in use.',
  'LARGEST FREE': 'The largest request that the pool could have met as it was.',
  'REGION': 'The pool grows by regions, and no buffer can lie across two.',
}));

// "AT PEAK" is "At peak".
function headingText(name) {
  return name[0] + name.slice(1).toLowerCase();
}

function heading(name, isNumeric, wrap = (text) => text) {
  return html('th', {scope: 'col', class: isNumeric ? '' : 'text', title: COLUMN_MEANINGS.get(name) ?? ''}, wrap(headingText(name)));
}

function columnHelp(names) {
  const known = names.filter((name) => COLUMN_MEANINGS.has(name));
  return html('details', {class: 'columns'}, html('summary', {}, 'What the columns mean'),
      html('dl', {}, known.map((name) => [html('dt', {}, headingText(name)), html('dd', {}, COLUMN_MEANINGS.get(name))])));
}

// A table keeps the width that its names need, and scrolls in a window that has less.
function scrolling(label, table) {
  return html('div', {'class': 'scroll', 'tabindex': 0, 'role': 'region', 'aria-label': label}, table);
}

function textCell(text) {
  const LONGEST_ON_ONE_LINE = 32;
  return html('td', {class: text.length > LONGEST_ON_ONE_LINE ? 'text long' : 'text'}, text.length > LONGEST_ON_ONE_LINE ? breakable(text) : text);
}

function grid({headings, numeric, rows}) {
  return scrolling(headings.map(headingText).join(', '), html('table', {},
      html('thead', {}, html('tr', {}, headings.map((name, i) => heading(name, numeric[i])))),
      html('tbody', {}, rows.map((row) => html('tr', {}, row.map((cell, i) => (numeric[i] ? html('td', {}, cell) : textCell(cell))))))));
}

function blocks(list) {
  const headings = new Set(list.flatMap((block) => block.headings ?? []));
  return [list.map((block) => (block.rows ? grid(block) : html('p', {class: block.tone}, prose(block.text)))),
    headings.size > 0 ? columnHelp([...headings]) : null];
}
