// The charts of the whole run.
/* global html, svg, note, legend, switcher, exact, count, runningSums, Chart, timeAxis, stepLabels, peakMark, failureMark, limitMark,
   drawStack, stackRows, readCurve, stackingSwitcher, prose, size, roundLabels, readPhases, capitalised */
/* exported runChart, stepBars, ceilingFor, leakChart, forecastChart, hostChart */

// An allocator's memory over the whole run, and its peak in each step.

// A limit far above the peak would flatten the chart.
function ceilingFor(allocator) {
  return allocator.limit_bytes <= 1.5 * allocator.peak_bytes ? allocator.limit_bytes : null;
}

const ONLY_TOTALS = 'The recording is folded here, and has only totals.';

const TIME_AXIS_NOTES = [
  'Each step has the same width, and set-up little. Within a step, the axis counts the log’s records, not seconds.',
  'The axis counts the log’s records, not seconds, so a step that logs more is wider.',
];

// `steps` is the view of single steps, which a click opens.
function runChart(allocator, report, steps) {
  const data = allocator.whole_run;
  const times = runningSums(data.times);
  const {levels, peak, stackings, firstStacking} = readCurve(data, times.length, [], allocator, report.roles);
  const firstWidths = report.axis.steps_cover_run ? 0 : 1;
  const firstStepTime = report.axis.starts[0];
  const stepOf = (item) => (times[item] < firstStepTime ? null : data.steps[item]);
  const phases = readPhases(data.phases, times.length);
  const key = html('div', {});
  const explanation = html('span', {});
  let stack;

  const chart = new Chart({
    title: 'The whole run', label: `Memory of ${allocator.name} over the whole run`, height: 280,
    controls: [stackingSwitcher(allocator, firstStacking, restack).element, switcher('Equal widths for', ['steps', 'records'], firstWidths, layOut).element],
  });
  function restack(chosen) {
    stack = stackings[chosen];
    key.replaceChildren(legend(stack));
    if (chart.subject) chart.draw();
  }
  function layOut(widths) {
    const axis = timeAxis(report.axis, widths === 0);
    explanation.textContent = TIME_AXIS_NOTES[widths];
    chart.show({
      starts: times.map(axis.place), end: axis.end, levels, ceiling: ceilingFor(allocator), labels: axis.labels, phases: phases.stretches,
      draw: (view) => [drawStack(view, stack, levels), limitMark(view, allocator.limit_bytes, view.middleOf(peak)),
        data.failures.map((time, i) => failureMark(view, axis.place(time), i)), peakMark(view, peak, levels[peak], allocator.peak_word, phases.at(peak))],
      describe: (item) => ({
        title: `${axis.nameOf(times[item], data.steps[item], phases.at(item))}: ${exact(levels[item])}`, rows: stackRows(stack, item),
        hint: axis.isFolded(times[item]) ? ONLY_TOTALS : steps.hintFor(stepOf(item)),
      }),
      onChoose: (item) => steps.open(stepOf(item)),
    });
  }
  restack(firstStacking);
  layOut(firstWidths);
  const kept = times.length - 1;
  let detail = null;
  if (report.axis.folded.length > 0) {
    detail = ' In folded steps it shows only the peaks, and names only the buffers that outlive those steps.';
  } else if (kept < data.events) {
    detail = ` It shows ${count(kept)} of ${count(data.events)} allocations and frees, the highest of each stretch, so the peak is exact.`;
  }
  return html('div', {class: 'memory'}, chart.element, key, html('p', {class: 'note'}, explanation, detail), phases.explanation && note(phases.explanation));
}

function stepBars(allocator, steps) {
  const {bars: rows, steps_per_bar: stepsPerBar} = allocator.by_step;
  const bars = rows.map(([first, step, start, peak, folded]) => ({first, step, start, peak, folded}));
  const starts = bars.map((_, i) => i);
  const nameOf = ({step, folded}) => (folded > 1 ? `Steps ${step}..${step + folded - 1}` : `Step ${step}`);
  const hasPhases = allocator.whole_run.phases?.rows.some((phase) => !phase.gives_steps && phase.name !== 'set-up');
  const [carried, added] = [{name: 'at the step’s start', fill: 'var(--other)'}, {name: 'added up to the step’s peak', fill: 'var(--c0)'}];
  const word = capitalised(allocator.peak_word);
  const chart = new Chart({title: `${word} by step`, label: `${word} of ${allocator.name} by step`, height: 150}).show({
    starts, end: bars.length, levels: bars.map((bar) => bar.peak),
    labels: (view) => stepLabels(view, starts, bars.map((bar) => bar.first)),
    draw: (view) => starts.slice(view.first, view.last + 1).map((item) => {
      const room = view.rightOf(item) - view.leftOf(item);
      const width = room > 5 ? room - 1.5 : Math.ceil(room);
      const column = (bytes, {fill}) => svg('rect', {class: 'band', x: view.leftOf(item), width, y: view.y(bytes), height: view.bottom - view.y(bytes), fill});
      return [column(bars[item].peak, added), column(bars[item].start, carried)];
    }),
    describe: (item) => ({
      title: nameOf(bars[item]), hint: bars[item].folded > 0 ? ONLY_TOTALS : steps.hintFor(bars[item].step),
      rows: [[word, exact(bars[item].peak), added.fill], ['At its start', exact(bars[item].start), carried.fill]],
    }),
    onChoose: (item) => steps.open(bars[item].step),
  });
  return html('div', {class: 'steps'}, chart.element, legend([carried, added]),
      stepsPerBar > 1 ? note(`Each bar is the highest of ${count(stepsPerBar)} steps.`) : null,
      hasPhases ? note('A step lasts until the next begins, so its bar includes any other phase that runs in between.') : null);
}

// What grows: each leak, where it will lead, and the process's own memory.

function leakChart(leak) {
  const [starts, levels] = [leak.levels.map(([step]) => step), leak.levels.map(([, bytes]) => bytes)];
  const chart = new Chart({label: leak.text, height: 150}).show({
    starts, end: starts[starts.length - 1] + 1, levels,
    labels: (view) => roundLabels(view, 'step', String),
    draw: (view) => drawStack(view, [{fill: 'var(--leaked)', values: levels}], levels),
    describe: (item) => ({title: `Kept up to step ${starts[item]}: ${exact(levels[item])}`, rows: []}),
  });
  return html('div', {class: 'leak'}, html('p', {}, prose(leak.text + (leak.held_by ? `, held by \`${leak.held_by}\`.` : '.'))), chart.element,
      leak.is_thinned ? note('Each point is the highest of several steps.') : null);
}

function forecastChart(forecast) {
  const POINTS_AHEAD = 200;
  const {last_step: lastStep, last_peak: lastPeak, fails_at_step: failsAt, bytes_per_step: rate} = forecast;
  const past = forecast.past.bars.map(([first, step, , peak]) => ({start: first, step, bytes: peak}));
  const stepsAhead = Array.from({length: POINTS_AHEAD}, (_, i) => Math.ceil(lastStep + (failsAt - lastStep) * (i + 1) / POINTS_AHEAD));
  const points = [...past, ...[...new Set(stepsAhead)].map((step) => ({start: step, step, bytes: lastPeak + (step - lastStep) * rate}))];
  const levels = points.map((point) => point.bytes);
  const measured = {name: 'the peak of each step', fill: 'var(--c0)', values: levels.map((bytes, i) => (i < past.length ? bytes : 0))};
  const expected = {name: `at ${size(rate)} more each step`, fill: 'var(--expected)', values: levels.map((bytes, i) => (i < past.length ? 0 : bytes))};
  const chart = new Chart({title: 'Forecast', height: 170}).show({
    starts: points.map((point) => point.start), end: failsAt + 1, levels, ceiling: forecast.limit_bytes,
    labels: (view) => roundLabels(view, 'step'),
    draw: (view) => [drawStack(view, [measured, expected], levels), limitMark(view, forecast.limit_bytes, view.right),
      view.first < past.length ? svg('circle', {class: 'peak', cx: view.x(lastStep + 1), cy: view.y(lastPeak), r: 3}) : null],
    describe: (item) => ({
      title: `Step ${count(points[item].step)}`, rows: [item < past.length ? ['Peak', exact(levels[item])] : ['Forecast', `about ${size(levels[item])}`]],
    }),
  });
  return html('div', {class: 'forecast'}, chart.element, legend([measured, expected]));
}

function hostChart(host, runAxis) {
  const axis = timeAxis(runAxis, runAxis.steps_cover_run);
  const times = runningSums(host.times);
  const levels = host.levels.map(([outside, inPools]) => outside + inPools);
  const stack = [{name: 'outside the allocators', fill: 'var(--c3)', values: host.levels.map(([outside]) => outside)},
    {name: 'in the allocators’ pools (estimated)', fill: 'var(--c0)', values: host.levels.map(([, inPools]) => inPools)}];
  const phases = readPhases(host.phases, times.length);
  const nameOf = (item) => axis.nameOf(times[item], host.steps[item], phases.at(item)) ?? `Record ${count(times[item])}`;
  const chart = new Chart({label: 'The process’s memory over the whole run', height: 170}).show({
    starts: times.map(axis.place), end: axis.end, levels, labels: axis.labels, phases: phases.stretches,
    draw: (view) => drawStack(view, stack, levels),
    describe: (item) => ({title: `${nameOf(item)}: ${exact(levels[item])}`, rows: stackRows(stack, item)}),
  });
  return html('div', {class: 'host'}, chart.element, legend(stack),
      note('These are samples of the RSS without its mapped files, such as libraries, so they stay below its peak.' +
        (host.is_thinned ? ' Each point is the highest of several.' : '')));
}
