// Puts the page together: the answer, and then the evidence.
/* global html, size, count, prose, note, countOf, capitalised, blocks, LATER_NAME, StepView, runChart, stepBars, peakTree, leakChart,
   forecastChart, hostChart, poolMap, kernelTable */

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
  // These say how to read all the charts, so they are not tucked away.
  const isInSight = ({code}) => ['folded', 'computed_peak'].includes(code);
  const notes = rows.filter((row) => row.is_note && !isInSight(row)).map(({message}) => capitalised(message));
  return html('section', {'id': 'findings', 'aria-label': 'Findings'}, blocks(report.findings),
      rows.filter((row) => !row.is_note).map(({message}) => html('p', {class: 'doubt'}, prose(`Warning: ${message}`))),
      rows.filter(isInSight).map(({message}) => note(capitalised(message))), laterNote(report.findings),
      notes.length > 0 ? html('details', {}, html('summary', {}, 'What the log does not show'), bulleted(notes)) : null,
      onlySome(rows.length, all, 'warning', '`memlog summary --json` has all.'));
}

function explainFailure(failure, cause) {
  return [blocks(cause), html('h3', {}, 'What to do'), bulleted(failure.advice),
    failure.holders.length > 0 ? [html('h3', {}, 'What held the memory'), blocks(failure.holders)] : null, failure.pool ? poolMap(failure.pool) : null];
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
  if (report.is_snapshot) return null;
  const steps = new StepView(allocator, report);
  // A run without steps is one detailed step.
  return [report.axis.step_count > 0 ? runChart(allocator, report, steps) : null, steps.element,
    report.axis.step_count > 1 ? stepBars(allocator, steps) : null];
}

function allocatorSections([first, ...others]) {
  if (!first) return [];
  const folded = (allocator) => html('details', {class: 'folded'},
      html('summary', {}, `${allocator.name}: ${allocator.peak_word} ${size(allocator.peak_bytes)}`),
      allocatorCharts(allocator), html('h3', {}, 'The peak'), peakOf(allocator));
  return [report.is_snapshot ? null : section('memory', `Memory of ${first.name}`, allocatorCharts(first)),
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

// A browser may deny a page its storage, as in a sandboxed frame. The choice then lasts until the page is left.
function withStorage(use) {
  try {
    return use(window.localStorage);
  } catch {
    return null;
  }
}

const THEME_KEY = 'memlog-theme';
const theme = document.documentElement.dataset;
theme.theme = withStorage((storage) => storage.getItem(THEME_KEY)) ?? (window.matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light');
document.querySelector('#theme').addEventListener('click', () => {
  theme.theme = theme.theme === 'dark' ? 'light' : 'dark';
  withStorage((storage) => storage.setItem(THEME_KEY, theme.theme));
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
