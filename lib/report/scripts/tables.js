// Sentences and tables as the commands print them, and what their columns mean.
/* global html, prose, breakable */
/* exported heading, scrolling, columnHelp, textCell, blocks, LATER_NAME */

const LATER_NAME = 'A later kernel wrote into the same buffer, or passed it on, and that is often the name that you know it by.';

const COLUMN_MEANINGS = new Map(Object.entries({
  'KERNEL': 'The op that allocated the memory, or the variable that it holds.',
  'SOURCE': 'The line of your code where the op was written, or where its layer was made.',
  'LAYER': 'The Keras layer. A gradient belongs to its forward layer.',
  'ROLE': 'What the memory is for. Scratch is made and freed within one kernel, and other is what the log does not explain.',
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
  'REPORTED PEAK': 'The allocator’s own figure, from its trace, a dump or a profile.',
  'VERDICT': 'For a leak: growing, stable (weights, caches) or undecided. For a failure: what the figures alone say.',
  'PER STEP': 'How much more it holds with each step, on average.',
  'HELD BY': 'The path from your code to the tensors.',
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
