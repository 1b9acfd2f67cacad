// The part of the page that shows single steps.
/* global html, swatch, size, count, sum, heading, scrolling, columnHelp, note, switcher, exact, countOf, runningSums, Chart, roundLabels,
   peakMark, failureMark, limitMark, drawStack, readCurve, readIntervals, stackingSwitcher, ceilingFor, readPhases */
/* exported StepView */

// The buffers that are live at one moment of a step, with a row for each kernel or variable, as in `memlog peak`.

const ROWS_AT_FIRST = 10;
const MOST_ROWS = 500;

function rowKey(kind) {
  return [kind.label, kind.layer, kind.source, kind.mainRole].join('\n');
}

// `partOf` gives the bytes of a kind that count.
function liveRows(intervals, item, partOf) {
  const rows = new Map();
  for (const interval of intervals) {
    const {kind} = interval;
    if (interval.from > item) break;
    if (interval.until <= item || partOf(kind) === 0) continue;
    const key = rowKey(kind);
    if (!rows.has(key)) rows.set(key, {kind, bytes: 0, buffers: 0, isNew: false});
    const row = rows.get(key);
    row.bytes += partOf(kind) * interval.count;
    row.buffers += interval.count;
    if (kind.bytes > row.kind.bytes) row.kind = kind;
    if (interval.isMade && interval.from === item) row.isNew = true;
  }
  return [...rows.values()].sort((a, b) => b.bytes - a.bytes);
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
    text('ROLE', 'mainRole', 11), text('LAYER', 'layer', 22), text('SOURCE', 'source', 24), text('LARGEST', 'tensor', 28),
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
    const rows = liveRows(this.intervals, item, only?.partOf ?? ((kind) => kind.bytes));
    const bytesOf = (some) => sum(some.map((row) => row.bytes));
    const unlisted = (only ? only.values[item] : level) - bytesOf(rows);
    const fillOf = (kind) => (only ?? stack.filter((series) => series.partOf(kind) > 0).at(kind.mainRole === 'padding' ? -1 : 0)).fill;
    const room = this.showsAll ? MOST_ROWS : ROWS_AT_FIRST;
    const shown = rows.slice(0, unlisted > 0 ? room - 1 : room);
    const folded = rows.slice(shown.length);
    const lines = shown.map((row) => this.line(clipped(row.kind.label, fillOf(row.kind)), row));
    if (folded.length > 0) {
      lines.push(this.line(`(${count(folded.length)} more)`, {bytes: bytesOf(folded), buffers: sum(folded.map((row) => row.buffers))}));
    }
    if (unlisted > 0) lines.push(this.line('(not listed in this file)', {bytes: unlisted}));
    this.title.textContent = only ? `${title}. Only ${only.name} is listed: ${exact(only.values[item])}.` : title;
    this.element.classList.toggle('all', this.showsAll);
    this.body.replaceChildren(...lines);
  }
}

// One step in full: each allocation and free, and what is live after it.

function detailedStepName(detailedStep, hasSteps) {
  if (!hasSteps) return 'The whole run';
  const reasons = [['has_peak', 'peak'], ['has_failure', 'failure'], ['is_typical', 'typical']].filter(([field]) => detailedStep[field]);
  const name = detailedStep.step === null ? 'Set-up' : `Step ${detailedStep.step}`;
  return reasons.length === 0 ? name : `${name} (${reasons.map(([, word]) => word).join(', ')})`;
}

// The rows of a reading that say what happened at a sample.
function eventRows(intervals, item, change) {
  const made = intervals.find((interval) => interval.isMade && interval.from === item);
  const freed = intervals.find((interval) => interval.isFreed && interval.until === item);
  const rows = [];
  if (made && freed) rows.push(['Replaced or resized', exact(change)]);
  else rows.push([change < 0 ? 'Freed' : 'Allocated', exact(Math.abs(change))]);
  const kind = (made ?? freed)?.kind;
  if (!kind) return rows;
  if (kind.inBlock) return [...rows, ['Kernel', 'XLA’s block of temporaries']];
  return [...rows, ['Kernel', kind.label], ['Tensor', kind.tensor], ['Layer', kind.layer], ['Source', kind.source]].filter(([, value]) => value);
}

function limitsOf(detailedStep, events) {
  const [kept, all] = [events.length - 1, events[events.length - 1]];
  const sentences = [];
  if (detailedStep.is_folded) sentences.push('The recording is folded in a part of this step, and has only the peaks there.');
  else if (kept === all) sentences.push(`It shows every allocation and free, ${count(all)} in all, each at the same width.`);
  else sentences.push(`It is too long to show whole: these are ${count(kept)} of its ${count(all)} allocations and frees, the highest of each stretch.`);
  if (detailedStep.is_last) sentences.push('The last step lasts until the log ends, so it has any frees at exit.');
  if (detailedStep.unlisted > 0) sentences.push(`The list leaves out ${countOf(detailedStep.unlisted, 'smaller buffer')}, and the chart has all.`);
  if (detailedStep.variables_lag) sentences.push('Away from the peak, a variable that has just changed its buffer may still show in another role.');
  return sentences.join(' ');
}

class StepView {
  constructor(allocator, report) {
    this.allocator = allocator;
    this.report = report;
    this.hasSteps = report.axis.step_count > 0;
    this.detailedSteps = [...allocator.detailed_steps].sort((a, b) => (a.step ?? -Infinity) - (b.step ?? -Infinity));
    if (this.detailedSteps.length === 0) {
      this.element = note('The page has no room for a step of this allocator. `--allocator` gives it a page of its own.');
      return;
    }
    const first = this.detailedSteps.indexOf(allocator.detailed_steps[0]);
    this.load(first);
    this.stacking = this.curve.firstStacking;
    this.picker = switcher('Show', this.detailedSteps.map((detailedStep) => detailedStepName(detailedStep, this.hasSteps)), first, (chosen) => {
      this.load(chosen);
      this.show();
    });
    const stacker = stackingSwitcher(allocator, this.stacking, (chosen) => {
      this.stacking = chosen;
      this.makeKey();
      this.chart.draw();
    });
    this.chart = new Chart({
      title: this.hasSteps ? 'One step in full' : 'The whole run', label: `Memory of ${allocator.name}, event by event`, height: 250,
      controls: [this.hasSteps ? this.picker.element : null, stacker.element],
    });
    this.key = html('div', {'class': 'legend values', 'role': 'group', 'aria-label': 'List only one band'});
    this.list = new LiveList();
    this.limits = html('span', {});
    this.element = html('div', {class: 'detailed-step'}, this.chart.element, this.key,
        html('p', {class: 'note'}, this.limits, ' The list follows the pointer; click to stay at a moment, or click a colour to list only that.'),
        this.otherSteps(), this.list.element);
    this.show();
  }

  otherSteps() {
    if (this.report.axis.step_count < 2) return null;
    const [asked, included] = [this.report.chosen_steps, this.detailedSteps.filter((detailedStep) => detailedStep.is_chosen).length];
    const leftOut = included < asked ? `The page has room for ${count(included)} of the ${count(asked)} steps that were asked for. ` : '';
    const which = this.report.axis.folded.length > 0 ? ' that is not folded' : '';
    return note(`${leftOut}For another step${which}, run \`${this.report.step_command}\`.`);
  }

  hintFor(step) {
    if (this.detailedSteps.some((detailedStep) => detailedStep.step === step)) return 'Click, or press Enter, to see it in full.';
    return step === null ? null : `\`--step ${step}\` shows it in full.`;
  }

  open(step) {
    const position = this.detailedSteps.findIndex((detailedStep) => detailedStep.step === step);
    if (position < 0) return;
    this.picker.choose(position);
    this.element.scrollIntoView({block: 'nearest'});
    this.chart.surface.focus({preventScroll: true});
  }

  load(position) {
    this.detailedStep = this.detailedSteps[position];
    this.events = runningSums(this.detailedStep.events);
    this.phases = readPhases(this.detailedStep.phases, this.events.length);
    this.intervals = readIntervals(this.detailedStep, this.report.roles);
    this.curve = readCurve(this.detailedStep, this.events.length, this.intervals, this.allocator, this.report.roles);
  }

  stack() {
    return this.curve.stackings[this.stacking];
  }

  makeKey() {
    this.only = null;
    this.entries = this.stack().map((series) => {
      const value = html('b', {});
      const onclick = () => {
        this.only = this.only === series ? null : series;
        this.chart.rest();
      };
      const name = html('span', {class: 'name'}, series.name);
      return {series, value, button: html('button', {type: 'button', onclick}, swatch(series.fill), name, value)};
    });
    this.key.replaceChildren(...this.entries.map((entry) => entry.button));
  }

  momentName(item) {
    const name = item === 0 ? 'At the start' : `After event ${count(this.events[item])}`;
    const where = this.phases.stretches.length > 0 ? `, in ${this.phases.at(item).text}` : '';
    return `${name}${where}${item === this.curve.peak ? ', the peak' : ''}: ${exact(this.curve.levels[item])}`;
  }

  follow(item) {
    for (const {series, value, button} of this.entries) {
      value.textContent = size(series.values[item]);
      button.title = `${series.name}: ${exact(series.values[item])}`;
      button.setAttribute('aria-pressed', series === this.only);
    }
    this.list.show({item, title: this.momentName(item), level: this.curve.levels[item], stack: this.stack(), only: this.only});
  }

  show() {
    const {allocator, detailedStep, events, intervals, phases, curve: {levels, peak}} = this;
    const followsDirectly = (item) => item > 0 && !detailedStep.is_folded && events[item] - events[item - 1] === 1;
    this.makeKey();
    this.list.setIntervals(intervals, levels[peak]);
    this.limits.textContent = limitsOf(detailedStep, events);
    this.chart.show({
      starts: events, end: events[events.length - 1] + 1, levels, ceiling: ceilingFor(allocator), phases: phases.stretches,
      labels: (view) => roundLabels(view, 'event'),
      draw: (view) => [drawStack(view, this.stack(), levels), limitMark(view, allocator.limit_bytes, view.middleOf(peak)),
        detailedStep.failures.map((item, i) => failureMark(view, events[item] + 1, i)),
        peakMark(view, peak, levels[peak], allocator.peak_word, phases.at(peak))],
      describe: (item) => ({title: this.momentName(item), rows: followsDirectly(item) ? eventRows(intervals, item, levels[item] - levels[item - 1]) : []}),
      onPoint: (item) => this.follow(item),
    });
  }
}
