// Charts and their axes.
/* global svg, size, count, runningSums, lastAtMost, html, clamp, highestBetween, showTooltip, hideTooltip, announce */
/* exported roundLabels, stepLabels, timeAxis, peakMark, failureMark, limitMark, markLabel, Chart */

// The axes of a chart, and the marks that stand on them. A view is a chart's visible part, and its place in pixels.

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
function roundLabels(view, noun) {
  const stride = roundStride((view.to - view.from) * 1.3, view);
  const first = Math.ceil(view.from / stride) * stride;
  const positions = Array.from({length: Math.ceil((view.to - first) / stride)}, (_, i) => first + i * stride);
  return positions.map((position) => [position, `${noun} ${count(position)}`]);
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
  if (starts.length === 0) {
    return {place: (time) => time, end: endTime, labels: (view) => roundLabels(view, 'record'), stepName: () => null};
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
    stepName: (time, number) => (time < starts[0] ? 'Set-up' : `Step ${number}`),
  };
}

function markLabel(view, x, y, text, kind) {
  const toLeft = x > view.width / 2;
  return svg('text', {'class': `mark ${kind}`, 'x': x + (toLeft ? -8 : 8), 'y': y, 'text-anchor': toLeft ? 'end' : 'start'}, text);
}

function peakMark(view, item, bytes, word) {
  if (item < view.first || item > view.last) return null;
  const [x, y] = [view.middleOf(item), view.y(bytes)];
  return [svg('circle', {class: 'peak', cx: x, cy: y, r: 4.5}), markLabel(view, x, y - 7, `${word} ${size(bytes)}`, '')];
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

// What all charts share: they are drawn for the width that they have, and can be read and zoomed by pointer and by key.

const LEAST_DRAG = 6;
const SNAP_DISTANCE = 4;

// A chart shows a row of items. Its subject has:
//   starts, end     where each item begins, and where the last one ends
//   levels          each item's bytes. Of items that share a pixel, the highest is drawn and pointed at
//   draw(view)      its shapes
//   labels(view)    the labels along the bottom
//   describe(item)  the reading
// and may have:
//   landmark        the item that the keyboard begins at and the pointer snaps to; by default the highest
//   ceiling         a level that the size axis reaches up to, unless the chart is zoomed
//   isStrip         there is no size axis
//   onPoint(item)   follows the cursor, which then stays in view and returns to the last item that was chosen
//   onChoose(item)  follows a click, or Enter
class Chart {
  constructor({title, label = title, height, controls = []}) {
    this.height = height;
    this.picture = svg('svg', {height, 'aria-hidden': true});
    this.cursor = svg('line', {class: 'cursor'});
    this.selection = svg('rect', {class: 'selection'});
    this.surface = html('div', {
      'class': 'chart', 'tabindex': 0, 'role': 'application', 'aria-roledescription': 'chart', 'aria-label': label, 'aria-describedby': 'keys',
      'onpointerdown': (event) => this.press(event),
      'onpointermove': (event) => this.move(event),
      'onpointerup': (event) => this.release(event),
      'onpointercancel': () => this.leave(),
      'onpointerleave': () => this.leave(),
      'onkeydown': (event) => this.type(event),
      'onfocus': () => this.surface.matches(':focus-visible') && this.read(),
      'onblur': () => this.leave(),
    }, this.picture);
    this.reset = html('button', {type: 'button', class: 'reset', onclick: () => this.zoomOut()}, 'Reset zoom');
    this.element = html('figure', {},
        html('figcaption', {}, title ? html('h3', {}, title) : null, controls,
            html('div', {class: 'zoom'}, html('span', {class: 'note'}, 'Drag to zoom'), this.reset)),
        this.surface);
    new ResizeObserver(() => this.draw()).observe(this.surface);
  }

  show(subject) {
    this.subject = subject;
    this.lastItem = subject.starts.length - 1;
    this.landmark = subject.landmark ?? highestBetween(subject.levels, 0, this.lastItem);
    this.chosen = this.landmark;
    this.zoomOut();
    return this;
  }

  endOf(item) {
    return item === this.lastItem ? this.subject.end : this.subject.starts[item + 1];
  }

  isZoomed() {
    return this.from > this.subject.starts[0] || this.to < this.subject.end;
  }

  zoomTo(from, to) {
    const [start, end] = [this.subject.starts[0], this.subject.end];
    const length = Math.min(to - from, end - start);
    this.from = clamp(from, start, end - length);
    this.to = Math.min(this.from + length, end);
    hideTooltip();
    this.draw();
  }

  zoomOut() {
    if (document.activeElement === this.reset) this.surface.focus();
    this.zoomTo(this.subject.starts[0], this.subject.end);
  }

  makeView(width) {
    const {starts, levels, isStrip, ceiling} = this.subject;
    const {from, to} = this;
    const [left, right, top, bottom] = [isStrip ? 2 : 62, width - 6, 22, this.height - 22];
    const first = lastAtMost(starts, from);
    let last = lastAtMost(starts, to);
    if (last > first && starts[last] === to) last--;
    let highest = Math.max(1, levels[highestBetween(levels, first, last)]);
    if (ceiling && !this.isZoomed()) highest = Math.max(highest, ceiling);
    const x = (position) => left + clamp((position - from) / (to - from), 0, 1) * (right - left);
    return {
      width, left, right, top, bottom, from, to, first, last, highest, x,
      y: (bytes) => bottom - bytes / highest * (bottom - top),
      positionAt: (pixel) => from + clamp((pixel - left) / (right - left), 0, 1) * (to - from),
      leftOf: (item) => x(starts[item]),
      rightOf: (item) => x(this.endOf(item)),
      middleOf: (item) => (x(starts[item]) + x(this.endOf(item))) / 2,
    };
  }

  draw() {
    this.element.classList.toggle('zoomed', this.isZoomed());
    const width = this.surface.clientWidth;
    if (width > 0) {
      const view = this.view = this.makeView(width);
      this.chosen = clamp(this.chosen, view.first, view.last);
      for (const [name, value] of Object.entries({y1: view.top, y2: view.bottom})) this.cursor.setAttribute(name, value);
      this.picture.replaceChildren(svg('g', {},
          this.subject.isStrip ? null : sizeAxis(view), bottomAxis(view, this.subject.labels(view)), this.subject.draw(view),
          this.selection, this.cursor));
    }
    this.rest();
  }

  point(item) {
    if (this.view) {
      for (const name of ['x1', 'x2']) this.cursor.setAttribute(name, this.view.middleOf(item));
    }
    this.cursor.setAttribute('visibility', 'visible');
    this.subject.onPoint?.(item);
  }

  rest() {
    this.point(this.chosen);
    if (!this.subject.onPoint) this.cursor.setAttribute('visibility', 'hidden');
  }

  leave() {
    this.dragStart = undefined;
    this.selection.removeAttribute('width');
    hideTooltip();
    this.rest();
  }

  pixelOf(event) {
    return clamp(event.clientX - this.surface.getBoundingClientRect().left, this.view.left, this.view.right);
  }

  itemAt(pixel) {
    const {view, landmark} = this;
    const at = (offset) => clamp(lastAtMost(this.subject.starts, view.positionAt(pixel + offset)), view.first, view.last);
    const isNarrow = (item) => view.rightOf(item) - view.leftOf(item) < SNAP_DISTANCE;
    if (isNarrow(landmark) && at(-SNAP_DISTANCE) <= landmark && landmark <= at(SNAP_DISTANCE)) return landmark;
    const highest = highestBetween(this.subject.levels, at(-1), at(1));
    return isNarrow(highest) ? highest : at(0);
  }

  press(event) {
    if (event.button !== 0) return;
    this.dragStart = this.pixelOf(event);
    this.surface.setPointerCapture(event.pointerId);
  }

  move(event) {
    const pixel = this.pixelOf(event);
    if (Math.abs(pixel - this.dragStart) >= LEAST_DRAG) {
      const {top, bottom} = this.view;
      const box = {x: Math.min(pixel, this.dragStart), width: Math.abs(pixel - this.dragStart), y: top, height: bottom - top};
      for (const [name, value] of Object.entries(box)) this.selection.setAttribute(name, value);
      hideTooltip();
      return;
    }
    const item = this.itemAt(pixel);
    this.point(item);
    showTooltip(this.subject.describe(item), event.clientX, event.clientY);
  }

  release(event) {
    const [start, end] = [this.dragStart, this.pixelOf(event)];
    if (start === undefined) return;
    this.dragStart = undefined;
    this.selection.removeAttribute('width');
    if (Math.abs(end - start) < LEAST_DRAG) {
      this.chosen = this.itemAt(end);
      this.move(event);
      this.subject.onChoose?.(this.chosen);
    } else if (this.view.last > this.view.first) {
      this.zoomTo(this.view.positionAt(Math.min(start, end)), this.view.positionAt(Math.max(start, end)));
    }
  }

  // Shows and announces the reading of the chosen item.
  read() {
    if (!this.view) return;
    const reading = this.subject.describe(this.chosen);
    const box = this.surface.getBoundingClientRect();
    this.point(this.chosen);
    const keys = '← → move · + − zoom · 0 resets · P finds the peak';
    showTooltip({...reading, keys}, box.left + this.view.middleOf(this.chosen), box.top + this.view.top);
    announce(reading);
  }

  // Keeps the view's length, unless it is given a factor, and has the chosen item in the middle.
  centre(factor = 1) {
    const middle = (this.subject.starts[this.chosen] + this.endOf(this.chosen)) / 2;
    const half = (this.to - this.from) * factor / 2;
    this.zoomTo(middle - half, middle + half);
  }

  goTo(item) {
    this.chosen = clamp(item, 0, this.lastItem);
    if (this.chosen < this.view.first || this.chosen > this.view.last) this.centre();
  }

  type(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const STRIDES_IN_VIEW = 20;
    const far = Math.max(2, Math.round((this.view.last - this.view.first) / STRIDES_IN_VIEW));
    const stride = event.shiftKey ? far : 1;
    const zoomIn = () => this.view.last - this.view.first > 1 && this.centre(1 / 2);
    const action = {
      'arrowleft': () => this.goTo(this.chosen - stride),
      'arrowright': () => this.goTo(this.chosen + stride),
      'home': () => this.goTo(0),
      'end': () => this.goTo(this.lastItem),
      'p': () => this.goTo(this.landmark),
      '+': zoomIn,
      '=': zoomIn,
      '-': () => this.centre(2),
      '0': () => this.zoomOut(),
      'escape': () => this.zoomOut(),
      'enter': () => this.subject.onChoose?.(this.chosen),
    }[event.key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    action();
    if (document.activeElement === this.surface) this.read();
  }
}
