// The page as a whole.
/* global html, size, exact, count, heading, scrolling, columnHelp, textCell, prose, note, countOf, blocks, LATER_NAME, StepView, runChart,
   stepBars, peakWord, peakTree, leakChart, forecastChart, hostChart, poolMap */

// The totals of each kernel, to be sorted and filtered.

function kernelTable({count: total, headings, rows}) {
  const columns = headings.map((name, index) => ({name, index, isNumeric: rows.some((row) => typeof row[index] === 'number')}))
      .filter(({index}) => rows.some((row) => row[index] !== null));
  // The figure that the rows are first sorted by stands next to the name, where a narrow window has room for it.
  const atPeak = columns.findIndex(({name}) => name.startsWith('AT '));
  if (atPeak > 0) columns.splice(1, 0, ...columns.splice(atPeak, 1));
  const filter = html('input', {'type': 'search', 'placeholder': 'Filter by kernel, line or layer', 'aria-label': 'Filter kernels', 'oninput': draw});
  const shown = html('span', {class: 'note', role: 'status'});
  const body = html('tbody', {});
  let order = {column: columns.find((column) => column.isNumeric), sign: -1};

  const headingCells = columns.map((column) => heading(column.name, column.isNumeric, (text) => html('button', {
    type: 'button',
    onclick() {
      if (order.column === column) order = {column, sign: -order.sign};
      else order = {column, sign: column.isNumeric ? -1 : 1};
      draw();
    },
  }, text)));

  function cell(value, {name, isNumeric}) {
    if (!isNumeric) return textCell(value ?? '-');
    if (value === null) return html('td', {}, '-');
    return name === 'COUNT' ? html('td', {}, count(value)) : html('td', {title: exact(value)}, size(value));
  }

  function draw() {
    const words = filter.value.toLowerCase().split(/\s+/);
    const matches = (row) => {
      const text = row.filter((value) => typeof value === 'string').join(' ').toLowerCase();
      return words.every((word) => text.includes(word));
    };
    const key = (row) => row[order.column.index] ?? (order.column.isNumeric ? -1 : '');
    const chosen = rows.filter(matches).sort((a, b) => order.sign * (Number(key(a) > key(b)) - Number(key(a) < key(b))));
    body.replaceChildren(...chosen.map((row) => html('tr', {}, columns.map((column) => cell(row[column.index], column)))));
    const direction = order.sign < 0 ? 'descending' : 'ascending';
    columns.forEach((column, i) => headingCells[i].setAttribute('aria-sort', column === order.column ? direction : 'none'));
    shown.textContent = `${count(chosen.length)} of ${count(total)}` +
        (total > rows.length ? `; only the ${count(rows.length)} that hold the most at the peak are in this file` : '');
  }

  draw();
  return [filter, shown, scrolling('Kernels', html('table', {}, html('thead', {}, html('tr', {}, headingCells)), body)),
    columnHelp(columns.map((column) => column.name))];
}

// Puts the page together: the answer, and then the evidence.

const report = JSON.parse(document.querySelector('#data').textContent);
const links = [];

function section(id, title, ...content) {
  links.push(html('a', {href: `#${id}`}, title));
  return html('section', {id}, html('h2', {}, title), content);
}

function bulleted(sentences) {
  return html('ul', {}, sentences.map((sentence) => html('li', {}, prose(sentence))));
}

function onlySome(shown, all, noun, remedy) {
  return shown < all ? note(`The page has ${count(shown)} of ${countOf(all, noun)}. ${remedy}`) : null;
}

function laterNote(sentences) {
  return sentences.some(({text}) => text?.includes(' (later ')) ? note(`“Later” gives a buffer’s second name. ${LATER_NAME}`) : null;
}

function findings() {
  const {rows, count: all} = report.warnings;
  const notes = rows.filter((row) => row.is_note).map(({message}) => message[0].toUpperCase() + message.slice(1));
  return html('section', {'id': 'findings', 'aria-label': 'Findings'}, blocks(report.findings),
      rows.filter((row) => !row.is_note).map(({message}) => html('p', {class: 'doubt'}, prose(`Warning: ${message}`))),
      laterNote(report.findings),
      notes.length > 0 ? html('details', {}, html('summary', {}, 'What the log does not show'), bulleted(notes)) : null,
      onlySome(rows.length, all, 'warning', '`memlog summary --json` has all.'));
}

function explainFailure(failure, cause) {
  return [blocks(cause), html('h3', {}, 'What to do'), bulleted(failure.advice), failure.pool ? poolMap(failure.pool) : null,
    failure.holders.length > 0 ? [html('h3', {}, 'What held the memory'), blocks(failure.holders)] : null];
}

// The first failure is usually the cause of the rest, and the findings have just given its own.
function failureSection([first, ...later]) {
  if (!first) return null;
  return section('failure', later.length > 0 ? 'The first failure' : 'The failure',
      explainFailure(first, first.cause.filter((block) => !report.findings[0].text.includes(block.text))),
      later.map((failure, i) => html('details', {class: 'folded'}, html('summary', {}, `Failure ${i + 2}`), explainFailure(failure, failure.cause))),
      onlySome(report.failures.length, report.failure_count, 'failure', '`memlog oom` lists all.'));
}

// The picture goes between the opening sentences and the tables.
function peakOf(allocator) {
  const firstTable = allocator.peak.findIndex((block) => block.rows);
  return [blocks(allocator.peak.slice(0, firstTable)), peakTree(allocator), blocks(allocator.peak.slice(firstTable))];
}

function allocatorCharts(allocator) {
  const steps = new StepView(allocator, report);
  // A run without steps is one detailed step.
  return [report.axis.step_count > 0 ? runChart(allocator, report, steps) : null, steps.element,
    report.axis.step_count > 1 ? stepBars(allocator, steps) : null];
}

function allocatorSections([first, ...others]) {
  if (!first) return [];
  const folded = (allocator) => html('details', {class: 'folded'},
      html('summary', {}, `${allocator.name}: ${peakWord(allocator)} ${size(allocator.peak_bytes)}`),
      allocatorCharts(allocator), html('h3', {}, 'The peak'), peakOf(allocator));
  return [section('memory', `Memory of ${first.name}`, allocatorCharts(first)),
    section('peak', 'The peak', peakOf(first)),
    others.length === 0 ? null : section('allocators', 'Other allocators', others.map(folded),
        onlySome(report.allocators.length, report.allocator_count, 'allocator', '`--allocator` picks another.'))];
}

function leakSection() {
  const {leaks, forecast, candidates} = report;
  if (candidates.length === 0) return null;
  return section('leaks', leaks.any_grows ? 'Leaks' : 'What stays allocated',
      html('div', {class: 'leaks'}, leaks.charts.map(leakChart)), laterNote(leaks.charts),
      onlySome(leaks.charts.length, leaks.count, 'leak', '`memlog leaks` lists all.'),
      forecast.chart ? forecastChart(forecast.chart) : null, forecast.is_of_host ? null : blocks(forecast.words),
      leaks.count > 0 ? html('h3', {}, 'All that stays allocated') : null, blocks(candidates));
}

function hostSection() {
  const {words, chart} = report.host;
  if (words.length === 0) return null;
  return section('host', 'Host memory', blocks(words), chart ? hostChart(chart, report.axis) : null,
      report.forecast.is_of_host ? blocks(report.forecast.words) : null);
}

const theme = document.documentElement.dataset;
theme.theme = window.matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
document.querySelector('#theme').addEventListener('click', () => {
  theme.theme = theme.theme === 'dark' ? 'light' : 'dark';
});
document.title = `${report.file}: memlog report`;
document.querySelector('#title').textContent = report.file;
document.querySelector('#headline').append(...prose(report.headline));
document.querySelector('#content').append(html('div', {},
    findings(), failureSection(report.failures), report.host.leads ? hostSection() : null,
    allocatorSections(report.allocators), leakSection(), report.host.leads ? null : hostSection(),
    report.kernels.rows.length > 0 ? section('kernels', 'Kernels', kernelTable(report.kernels)) : null));
if (links.length > 1) document.querySelector('nav').append(...links);
document.querySelector('#keys').hidden = document.querySelector('.chart') === null;
