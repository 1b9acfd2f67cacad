// What grows: each leak, where it will lead, and the process's own memory.
/* global html, svg, prose, note, legend, size, exact, count, runningSums, Chart, timeAxis, roundLabels, limitMark, drawStack, stackRows */
/* exported leakChart, forecastChart, hostChart */

function leakChart(leak) {
  const [starts, levels] = [leak.levels.map(([step]) => step), leak.levels.map(([, bytes]) => bytes)];
  const chart = new Chart({label: leak.text, height: 150}).show({
    starts, end: Math.max(leak.last_step, starts[starts.length - 1]) + 1, levels,
    labels: (view) => roundLabels(view, 'step'),
    draw: (view) => drawStack(view, [{fill: 'var(--leaked)', values: levels}], levels),
    describe: (item) => ({title: `As step ${starts[item]} began: ${exact(levels[item])}`, rows: []}),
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
  const stack = [{name: 'outside TensorFlow’s pools', fill: 'var(--c3)', values: host.levels.map(([outside]) => outside)},
    {name: 'in its pools (estimated)', fill: 'var(--c0)', values: host.levels.map(([, inPools]) => inPools)}];
  const chart = new Chart({label: 'The process’s memory over the whole run', height: 170}).show({
    starts: times.map(axis.place), end: axis.end, levels, labels: axis.labels,
    draw: (view) => drawStack(view, stack, levels),
    describe: (item) => ({
      title: `${axis.stepName(times[item], host.steps[item]) ?? `Record ${count(times[item])}`}: ${exact(levels[item])}`, rows: stackRows(stack, item),
    }),
  });
  return html('div', {class: 'host'}, chart.element, legend(stack),
      note('These are samples of the RSS without its mapped files, such as TensorFlow’s libraries, so they stay below its peak.' +
        (host.is_thinned ? ' Each point is the highest of several.' : '')));
}
