// The axes of a chart, and the marks that stand on them. A view is a chart's visible part, and its place in pixels.
/* global svg, size, count, runningSums, lastAtMost */
/* exported sizeAxis, bottomAxis, roundLabels, stepLabels, timeAxis, peakMark, failureMark, limitMark, markLabel, PHASE_STRIP_HEIGHT, readPhases,
   phaseStrip */

const LETTER_WIDTH = 7.2;
const ROOM_FOR_LABEL = 80;

// Round numbers of KiB, MiB and so on, from zero.
function sizeAxis(view) {
  const wanted = Math.max(4, Math.floor((view.bottom - view.top) / 32));
  const unit = 1024 ** Math.max(0, Math.floor(Math.log2(Math.max(1, view.highest / wanted)) / 10));
  const step = unit * [1, 2, 5, 10, 20, 50, 100, 256, 512, 1024].find((each) => each * unit * wanted >= view.highest);
  const ticks = Array.from({length: Math.floor(view.highest / step) + 1}, (_, i) => i * step);
  return ticks.map((tick) => [
    svg('line', {class: 'grid', x1: view.left, x2: view.right, y1: view.y(tick), y2: view.y(tick)}),
    svg('text', {'x': view.left - 8, 'y': view.y(tick) + 4, 'text-anchor': 'end'}, size(tick).replace(/[\d.]+/, Number))]);
}

// `labels` are [position, text, whether it ends there], in order. Those that would collide are dropped.
function bottomAxis(view, labels) {
  const drawn = [];
  let freeFrom = 0;
  for (const [position, text, endsThere] of labels) {
    const x = view.x(position);
    if (endsThere) {
      drawn.push(svg('text', {'x': x - 4, 'y': view.bottom + 16, 'text-anchor': 'end'}, text));
      continue;
    }
    const end = x + 4 + text.length * LETTER_WIDTH;
    if (x < freeFrom || end > view.width) continue;
    drawn.push(svg('line', {class: 'tick', x1: x, x2: x, y1: view.bottom, y2: view.bottom + 16}),
        svg('text', {x: x + 4, y: view.bottom + 16}, text));
    freeFrom = end + 2;
  }
  return drawn;
}

// 1, 2, 5, 10, 20 and so on: the least at which labels for this range have room.
function roundStride(range, view) {
  const least = Math.max(1, range * ROOM_FOR_LABEL / (view.right - view.left));
  return [1, 2, 5, 10].map((each) => each * 10 ** Math.floor(Math.log10(least))).find((each) => each >= least);
}

// For an axis whose positions are themselves what is counted.
function roundLabels(view, noun, write = count) {
  const stride = roundStride((view.to - view.from) * 1.3, view);
  const first = Math.ceil(view.from / stride) * stride;
  const positions = Array.from({length: Math.ceil((view.to - first) / stride)}, (_, i) => first + i * stride);
  return positions.map((position) => [position, `${noun} ${write(position)}`]);
}

// For steps that begin at these positions. The one that the view begins in is named at its edge.
function stepLabels(view, positions, numbers) {
  const [first, last] = [lastAtMost(positions, view.from), lastAtMost(positions, view.to)];
  const longest = `step ${numbers[last]}`.length * LETTER_WIDTH + 16;
  const stride = roundStride((numbers[last] - numbers[first]) * longest / ROOM_FOR_LABEL, view);
  const labels = [];
  for (let i = first; i <= last; i++) {
    const isRound = i === first || Math.floor(numbers[i] / stride) > Math.floor(numbers[i - 1] / stride);
    if (isRound && positions[i] < view.to) labels.push([Math.max(positions[i], view.from), `step ${numbers[i]}`]);
  }
  const crowdsOutNext = positions[first] < view.from && labels.length > 1 && view.x(labels[1][0]) - view.left < longest;
  return crowdsOutNext ? labels.slice(1) : labels;
}

// Places the times of a run: so that each step has the same width, or each of the log's records has.
function timeAxis(axis, equalSteps) {
  const SHARE_OF_SET_UP = 0.06;
  const starts = runningSums(axis.starts);
  const endTime = axis.end_time + 1;
  const isFolded = (time) => axis.folded.some(([first, last]) => first <= time && time <= last);
  if (starts.length === 0) {
    return {place: (time) => time, end: endTime, labels: (view) => roundLabels(view, 'record'), isFolded, nameOf: () => null};
  }
  const setUp = starts[0] > 1 ? axis.step_count * SHARE_OF_SET_UP : 0;
  const times = [0, ...starts, endTime];
  const places = equalSteps ? [0, ...starts.map((_, i) => setUp + i * axis.stride), setUp + axis.step_count] : times;
  const stepPlaces = places.slice(1, -1);
  return {
    end: places[places.length - 1],
    place(time) {
      const i = Math.min(lastAtMost(times, time), times.length - 2);
      return places[i] + (time - times[i]) / Math.max(times[i + 1] - times[i], 1) * (places[i + 1] - places[i]);
    },
    labels(view) {
      const labels = stepLabels(view, stepPlaces, axis.numbers);
      return setUp > 0 && view.from < stepPlaces[0] ? [[stepPlaces[0], 'set-up', true], ...labels] : labels;
    },
    isFolded,
    // In the commands' words. `phase` may be unknown.
    nameOf(time, step, phase) {
      if (time < starts[0]) return !phase || phase.gives_steps || phase.name === 'set-up' ? 'Set-up' : `In ${phase.text}`;
      return !phase || phase.gives_steps ? `Step ${step}` : `In ${phase.text}, after step ${step}`;
    },
  };
}

const PHASE_STRIP_HEIGHT = 20;

// Of a chart with so many items. Its `stretches` are empty where the steps say all, as in a program that is one loop.
function readPhases(data, length) {
  if (data === null) return {at: () => null, stretches: [], explanation: null};
  const rows = data.rows.map((phase) => ({...phase, text: phase.text.replaceAll('`', '')}));
  const firsts = data.changes.map(([first]) => first);
  const stretches = data.changes.map(([first, row], i) => ({first, last: (firsts[i + 1] ?? length) - 1, phase: rows[row]}));
  const named = rows.filter(({name}) => name !== 'set-up');
  const stepless = named.filter((phase) => !phase.gives_steps).map(({text}) => text);
  const MOST_NAMED = 3;
  const list = stepless.slice(0, MOST_NAMED).join(', ') + (stepless.length > MOST_NAMED ? ' and others' : '');
  return {
    at: (item) => stretches[lastAtMost(firsts, item)].phase,
    stretches: named.length > 1 ? stretches : [],
    explanation: named.length > 1 ? `The strip under the axis shows the phases${list && `. Those without steps stand out: ${list}`}.` : null,
  };
}

function phaseStrip(view, stretches) {
  const LEAST_WIDTH = 2;
  const y = view.bottom + 22;
  const inView = stretches.filter(({first, last}) => first <= view.last && last >= view.first);
  // A brief validation is drawn last, so that its neighbours do not cover it.
  return inView.sort((a, b) => b.phase.gives_steps - a.phase.gives_steps).map(({first, last, phase}) => {
    const [x, width] = [view.leftOf(first), view.rightOf(last) - view.leftOf(first)];
    const label = [phase.text, phase.name].find((text) => text.length * LETTER_WIDTH + 8 <= width);
    return svg('g', {class: phase.gives_steps ? 'phase' : 'phase stepless'},
        svg('rect', {x, y, width: Math.max(width - 1, LEAST_WIDTH), height: PHASE_STRIP_HEIGHT - 4, rx: 2}),
        label ? svg('text', {x: x + 4, y: y + 12}, label) : null);
  });
}

function markLabel(view, x, y, text, kind) {
  const toLeft = x > view.width / 2;
  return svg('text', {'class': `mark ${kind}`, 'x': x + (toLeft ? -8 : 8), 'y': y, 'text-anchor': toLeft ? 'end' : 'start'}, text);
}

// `phase` is named if it has no steps, since the axis would then mislead.
function peakMark(view, item, bytes, word, phase) {
  if (item < view.first || item > view.last) return null;
  const [x, y] = [view.middleOf(item), view.y(bytes)];
  const plain = `${word} ${size(bytes)}`;
  const placed = phase && !phase.gives_steps ? `${plain} (${phase.name})` : plain;
  const hasRoom = placed.length * LETTER_WIDTH < (view.right - view.left) / 2;
  return [svg('circle', {class: 'peak', cx: x, cy: y, r: 4.5}), markLabel(view, x, y - 7, hasRoom ? placed : plain, '')];
}

// Only the first of several is labelled.
function failureMark(view, position, number) {
  if (position < view.from || position > view.to) return null;
  const x = view.x(position);
  return [svg('line', {class: 'failure', x1: x, x2: x, y1: view.top, y2: view.bottom}),
    number === 0 ? markLabel(view, x, view.bottom - 10, 'out of memory', 'failure') : null];
}

// At the side that the peak's label is not on.
function limitMark(view, bytes, peakX) {
  if (bytes === null || bytes > view.highest) return null;
  const y = view.y(bytes);
  return [svg('line', {class: 'limit', x1: view.left, x2: view.right, y1: y, y2: y}),
    markLabel(view, peakX > view.width / 2 ? view.left : view.right, y - 7, `limit ${size(bytes)}`, 'failure')];
}
