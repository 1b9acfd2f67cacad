/* global html, svg, size, exact, count, colour, legend, onHover, frame, stairs, lastAtMost, fitText */
/* exported memoryChart, stepChart, icicle, leakChart, poolMap */

const WIDTH = 1070;

function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}

function markLabel(x, y, text, kind) {
  const right = x > WIDTH / 2;
  return svg('text', {'class': `mark ${kind}`, 'x': x + (right ? -8 : 8), 'y': y, 'text-anchor': right ? 'end' : 'start'}, text);
}

// Labels for a dozen or so round step numbers. `steps` are [position, number].
function stepLabels(steps, wanted) {
  if (steps.length === 0) return [];
  const least = Math.max(1, (steps[steps.length - 1][1] - steps[0][1]) / wanted);
  const stride = [1, 2, 5, 10].map((each) => each * 10 ** Math.floor(Math.log10(least))).find((each) => each >= least);
  return steps.filter(([, number], i) => i === 0 || Math.floor(number / stride) > Math.floor(steps[i - 1][1] / stride))
      .map(([position, number]) => [position, `step ${number}`]);
}

// The calmest scopes go at the bottom, so that a spike does not shake the bands above it.
function calmestFirst({points, scopes}) {
  const unrest = scopes.map((_, scope) => sum(points.slice(1).map((point, i) => Math.abs(point.stack[scope] - points[i].stack[scope]))));
  return scopes.map((_, scope) => scope).sort((a, b) => unrest[a] - unrest[b]);
}

function memoryChart(allocator, endTime, failures) {
  const {points, scopes} = allocator;
  const order = calmestFirst(allocator);
  const {root, plot, x, y} = frame({
    width: WIDTH, height: 290, from: 0, to: endTime, highest: allocator.peak_bytes, title: 'Memory over time',
    labels: stepLabels(allocator.steps.map((bar) => [bar.time, bar.first]), 10),
    describe(time) {
      // Near the peak, the pointer snaps to it.
      const point = lastAtMost(points, 'time', Math.abs(time - allocator.peak_time) < endTime / 300 ? allocator.peak_time : time);
      const rows = order.filter((scope) => point.stack[scope] > 0).map((scope) => [scopes[scope], exact(point.stack[scope]), colour(scope)]);
      return {title: `${point.step === null ? 'Outside the steps' : `Step ${point.step}`}: ${exact(sum(point.stack))}`, rows: rows.reverse()};
    },
  });
  for (let top = scopes.length - 1; top >= 0; top--) {
    const edge = points.map((point) => [x(point.time), y(sum(order.slice(0, top + 1).map((scope) => point.stack[scope])))]);
    plot.append(svg('path', {d: `${stairs(edge, x(endTime))}V${y(0)}H${edge[0][0]}Z`, fill: colour(order[top])}));
  }
  for (const failure of failures.filter((each) => each.time !== null && each.allocator === allocator.name)) {
    plot.append(svg('line', {class: 'failure', x1: x(failure.time), x2: x(failure.time), y1: y(allocator.peak_bytes), y2: y(0)}),
        markLabel(x(failure.time), y(allocator.peak_bytes * 0.3), 'out of memory', 'failure'));
  }
  const [peakX, peakY] = [x(allocator.peak_time), y(allocator.peak_bytes)];
  plot.append(svg('circle', {class: 'peak', cx: peakX, cy: peakY, r: 5}), markLabel(peakX, peakY - 7, `peak ${size(allocator.peak_bytes)}`, ''));
  return html('div', {class: 'memory'}, root, legend(scopes.map((scope, i) => [scope, colour(i)])));
}

function stepChart(allocator) {
  const bars = allocator.steps;
  const {root, plot, x, y} = frame({
    width: WIDTH, height: 160, from: 0, to: bars.length, highest: Math.max(...bars.map((bar) => bar.peak)), title: 'Peak by step',
    labels: stepLabels(bars.map((bar, i) => [i, bar.first]), 10),
    describe(position) {
      const bar = bars[Math.min(Math.floor(position), bars.length - 1)];
      return {title: `Step ${bar.step}`, rows: [['Peak', exact(bar.peak), colour(0)], ['At its start', exact(bar.start), colour(7)]]};
    },
  });
  const gap = bars.length > 150 ? -0.4 : 2;
  bars.forEach((bar, i) => {
    const column = (bytes, fill) => svg('rect', {x: x(i) + gap / 2, width: x(1) - x(0) - gap, y: y(bytes), height: y(0) - y(bytes), fill});
    plot.append(column(bar.peak, colour(0)), column(bar.start, colour(7)));
  });
  return html('div', {class: 'steps'}, root, legend([['carried in', colour(7)], ['added up to the step\'s peak', colour(0)]]));
}

function scopeTree(allocator) {
  const node = (name, path, parent) => ({name, path, parent, bytes: 0, buffers: 0, children: new Map()});
  const root = node('all', allocator.name, null);
  const unlisted = allocator.peak_bytes - sum(allocator.at_peak.map((share) => share.bytes));
  for (const share of [...allocator.at_peak, {kernel: '(smaller kernels)', bytes: unlisted, buffers: 0, tensor: null}]) {
    if (share.bytes === 0) continue;
    let at = root;
    for (const name of share.kernel.split('/')) {
      if (!at.children.has(name)) at.children.set(name, node(name, at === root ? name : `${at.path}/${name}`, at));
      at = at.children.get(name);
    }
    at.tensor = share.tensor;
    for (; at !== null; at = at.parent) {
      at.bytes += share.bytes;
      at.buffers += share.buffers;
    }
  }
  return root;
}

// A scope has the colour of its band in the memory chart.
function scopeColour(allocator, path) {
  const [closest] = allocator.scopes.filter((scope) => `${path}/`.startsWith(`${scope}/`)).sort((a, b) => b.length - a.length);
  return colour(closest === undefined ? 7 : allocator.scopes.indexOf(closest));
}

function icicle(allocator) {
  const ROW = 26;
  const DEEPEST = 8;
  const picture = svg('svg', {'class': 'icicle', 'role': 'img', 'aria-label': 'What was live at the peak'});
  function zoomTo(focus) {
    const cells = [];
    let rows = 0;
    (function place(node, left, depth) {
      const width = node.bytes / focus.bytes * WIDTH;
      if (width < 1 || depth === DEEPEST) return;
      rows = Math.max(rows, depth + 1);
      const cell = svg('rect', {class: 'cell', x: left, y: depth * ROW, width, height: ROW, rx: 3, fill: scopeColour(allocator, node.path)});
      onHover(cell, () => ({
        title: node.path,
        rows: [['Size', exact(node.bytes)], ['Share of the peak', `${(node.bytes / allocator.peak_bytes * 100).toFixed(1)}%`],
          ['Buffers', count(node.buffers)], ...(node.tensor ? [['Largest', node.tensor]] : [])],
      }));
      cell.addEventListener('click', () => zoomTo(node === focus ? node.parent || node : node));
      const name = depth === 0 ? node.path : node.name;
      const label = `${name} · ${size(node.bytes)}`;
      cells.push(cell, svg('text', {class: 'on-fill', x: left + 6, y: depth * ROW + 17}, fitText(label, width) === label ? label : fitText(name, width)));
      let next = left;
      for (const child of [...node.children.values()].sort((a, b) => b.bytes - a.bytes)) {
        place(child, next, depth + 1);
        next += child.bytes / focus.bytes * WIDTH;
      }
    })(focus, 0, 0);
    picture.setAttribute('viewBox', `0 0 ${WIDTH} ${rows * ROW}`);
    picture.replaceChildren(...cells);
  }
  zoomTo(scopeTree(allocator));
  return html('div', {}, picture, html('p', {class: 'note'}, 'Click a scope to zoom in, and the top bar to zoom out.'));
}

function leakChart(leak, alone) {
  const {levels} = leak;
  const [from, to] = [levels[0].step, levels[levels.length - 1].step + 1];
  const {root, plot, x, y} = frame({
    width: alone ? WIDTH : WIDTH / 2, height: 160, from, to, highest: Math.max(...levels.map((level) => level.bytes)), title: leak.text,
    labels: stepLabels(levels.map((level) => [level.step, level.step]), alone ? 10 : 5),
    describe(step) {
      const level = lastAtMost(levels, 'step', step);
      return {title: leak.kernel, rows: [[`Live as step ${level.step} began`, exact(level.bytes)], ...(leak.tensor ? [['Tensor', leak.tensor]] : [])]};
    },
  });
  const edge = stairs(levels.map((level) => [x(level.step), y(level.bytes)]), x(to));
  plot.append(svg('path', {class: 'growth', d: `${edge}V${y(0)}H${x(from)}Z`}), svg('path', {class: 'growth-edge', d: edge}));
  return html('div', {class: 'leak'}, html('p', {}, `${leak.text}.`), root);
}

function poolMap(failure) {
  const TALL = 46;
  const total = sum(failure.pool.map((piece) => piece.bytes));
  const scale = WIDTH / Math.max(total, failure.requested_bytes || 0);
  const picture = svg('svg', {'class': 'pool', 'viewBox': `0 0 ${WIDTH} ${TALL + 34}`, 'role': 'img', 'aria-label': 'The pool by address'});
  const borders = [];
  let left = 0;
  for (const piece of failure.pool) {
    const place = {x: left, width: piece.bytes * scale};
    const used = TALL * piece.in_use / piece.bytes;
    picture.append(onHover(svg('g', {class: place.width > 3 ? 'cell' : ''},
        svg('rect', {...place, y: 4, height: TALL, fill: 'var(--free)'}),
        svg('rect', {...place, y: 4 + TALL - used, height: used, fill: piece.blocks ? 'var(--bad)' : colour(0)})), () => ({
      title: piece.chunks > 1 ? `${count(piece.chunks)} small chunks` : piece.kernel || (piece.in_use > 0 ? 'In use' : 'Free'),
      rows: [['Address', piece.address], ['Size', exact(piece.bytes)], ...(piece.chunks > 1 ? [['In use', exact(piece.in_use)]] : [])],
    })));
    if (piece.region && left > 0) borders.push(svg('line', {class: 'region', x1: left, x2: left, y1: 0, y2: TALL + 8}));
    left += place.width;
  }
  picture.append(...borders);
  if (failure.requested_bytes !== null) {
    const width = Math.max(2, failure.requested_bytes * scale);
    picture.append(svg('rect', {x: 0, y: TALL + 14, width, height: 16, rx: 2, fill: colour(1)}),
        markLabel(width, TALL + 26, `the request, to scale: ${size(failure.requested_bytes)}`, ''));
  }
  const blocks = failure.pool.some((piece) => piece.blocks) ? [['freeing this would have made room', 'var(--bad)']] : [];
  const regions = borders.length > 0 ? [['| between regions, which never merge', null]] : [];
  return html('div', {}, picture, legend([['in use', colour(0)], ['free', 'var(--free)'], ...blocks, ...regions]));
}
