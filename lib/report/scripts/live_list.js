// The buffers that are live at one moment of a step, with a row for each kernel or variable, as in `memlog peak`.
/* global html, swatch, size, count, sum, heading, scrolling, columnHelp */
/* exported LiveList */

const ROWS_AT_FIRST = 10;
const MOST_ROWS = 500;

function rowKey(kind) {
  return [kind.label, kind.layer, kind.source, kind.role].join('\n');
}

function liveRows(intervals, item, holds) {
  const rows = new Map();
  for (const interval of intervals) {
    const {kind} = interval;
    if (interval.from > item) break;
    if (interval.until <= item || !holds(kind)) continue;
    const key = rowKey(kind);
    if (!rows.has(key)) rows.set(key, {kind, bytes: 0, buffers: 0, isNew: false});
    const row = rows.get(key);
    row.bytes += kind.bytes * interval.count;
    row.buffers += interval.count;
    if (kind.bytes > row.kind.bytes) row.kind = kind;
    if (interval.isMade && interval.from === item) row.isNew = true;
  }
  return [...rows.values()].filter((row) => row.bytes > 0).sort((a, b) => b.bytes - a.bytes);
}

// A name that is too long loses its middle, since its last part, or its line, tells it from its neighbours.
function clipped(name, fill) {
  const lastPart = Math.max(name.lastIndexOf('/'), name.lastIndexOf(':'));
  const parts = lastPart > 0 ? [name.slice(0, lastPart), name.slice(lastPart)] : [name, ''];
  return html('div', {class: 'clipped', title: name}, swatch(fill), parts.map((part) => html('span', {}, part)));
}

// Each has the room of its longest text in the whole step, up to `letters`, so that the table keeps its shape.
function liveColumns(intervals, highest) {
  const text = (name, field, letters) => ({
    name, letters: Math.min(letters, intervals.reduce((longest, {kind}) => Math.max(longest, kind[field].length), 0)),
    cell: ({kind}) => (kind ? clipped(kind[field]) : ''),
  });
  const figure = (name, letters, cell) => ({name, letters, cell, isNumeric: true});
  return [
    figure('SIZE', 8, (row) => size(row.bytes)),
    text('ROLE', 'role', 11), text('LAYER', 'layer', 22), text('SOURCE', 'source', 24), text('LARGEST', 'tensor', 28),
    figure('BUFFERS', 7, (row) => (row.buffers ? count(row.buffers) : '')),
    figure('BYTES', count(highest).length, (row) => count(row.bytes)),
    text('LATER NAME', 'later', 30),
  ].filter((column) => column.letters > 0);
}

class LiveList {
  constructor() {
    this.showsAll = false;
    this.title = html('h4', {});
    this.head = html('tr', {});
    this.body = html('tbody', {});
    this.table = html('table', {}, html('thead', {}, this.head), this.body);
    this.help = html('div', {});
    this.more = html('button', {type: 'button', onclick: () => this.toggle()}, 'List more');
    this.element = html('div', {class: 'live'}, html('div', {class: 'bar'}, this.title, this.more), scrolling('What is live', this.table), this.help);
  }

  setIntervals(intervals, highest) {
    const [EMS_OF_LETTER, EMS_OF_MARGIN] = [0.54, 2.4];
    this.intervals = intervals;
    this.columns = liveColumns(intervals, highest);
    const widths = this.columns.map(({name, letters}) => Math.max(letters, name.length) * EMS_OF_LETTER + EMS_OF_MARGIN);
    const headings = this.columns.map(({name, isNumeric}) => heading(name, isNumeric));
    headings.forEach((cell, i) => Object.assign(cell.style, {width: `${widths[i]}em`}));
    this.table.style.minWidth = `calc(${sum(widths)}em + var(--kernel-width))`;
    this.table.style.width = `min(100%, ${sum(widths)}em + 2 * var(--kernel-width))`;
    this.element.style.setProperty('--rows', Math.min(ROWS_AT_FIRST, new Set(intervals.map(({kind}) => rowKey(kind))).size));
    this.head.replaceChildren(heading('KERNEL', false), ...headings);
    this.help.replaceChildren(columnHelp(['KERNEL', ...this.columns.map((column) => column.name)]));
  }

  toggle() {
    this.showsAll = !this.showsAll;
    this.more.textContent = this.showsAll ? 'List fewer' : 'List more';
    this.show(this.moment);
  }

  line(label, row) {
    return html('tr', {class: row.isNew ? 'new' : ''}, html('td', {class: 'text'}, label),
        this.columns.map(({isNumeric, cell}) => html('td', {class: isNumeric ? '' : 'text'}, cell(row))));
  }

  // `only` is the one series of the stack whose buffers to list, or null.
  show(moment) {
    this.moment = moment;
    const {item, title, level, stack, only} = moment;
    const rows = liveRows(this.intervals, item, only?.holds ?? (() => true));
    const bytesOf = (some) => sum(some.map((row) => row.bytes));
    const unlisted = only ? 0 : level - bytesOf(rows);
    const room = this.showsAll ? MOST_ROWS : ROWS_AT_FIRST;
    const shown = rows.slice(0, unlisted > 0 ? room - 1 : room);
    const folded = rows.slice(shown.length);
    const lines = shown.map((row) => this.line(clipped(row.kind.label, stack.find((series) => series.holds(row.kind))?.fill), row));
    if (folded.length > 0) {
      lines.push(this.line(`(${count(folded.length)} more)`, {bytes: bytesOf(folded), buffers: sum(folded.map((row) => row.buffers))}));
    }
    if (unlisted > 0) lines.push(this.line('(not listed in this file)', {bytes: unlisted}));
    this.title.textContent = only ? `${title}. Only ${only.name} is listed.` : title;
    this.element.classList.toggle('all', this.showsAll);
    this.body.replaceChildren(...lines);
  }
}
