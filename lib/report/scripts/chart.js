// What all charts share: they are drawn for the width that they have, and can be read and zoomed by pointer and by key.
/* global svg, lastAtMost, html, clamp, highestBetween, showTooltip, hideTooltip, announce, zoomOfKey, zoomUnderPointer, sizeAxis, bottomAxis,
   PHASE_STRIP_HEIGHT, phaseStrip */
/* exported Chart */

const LEAST_DRAG = 6;
const SNAP_DISTANCE = 4;
const MOST_ZOOM = 2 ** 32;

// A chart shows a row of items. Its subject has:
//   starts, end     where each item begins, and where the last one ends
//   levels          each item's bytes. Of items that share a pixel, the highest is drawn and pointed at
//   draw(view)      its shapes
//   labels(view)    the labels along the bottom
//   describe(item)  the reading
// and may have:
//   landmark        the item that the keyboard begins at and the pointer snaps to; by default the highest
//   ceiling         a level that the size axis reaches up to, unless the chart is zoomed
//   phases          the stretches of a strip under the axis
//   isStrip         there is no size axis
//   onPoint(item)   follows the cursor, which then stays in view and returns to the last item that was chosen
//   onChoose(item)  follows a click, or Enter
class Chart {
  constructor({title, label = title, height, controls = []}) {
    this.height = height;
    this.picture = svg('svg', {'aria-hidden': true});
    this.cursor = svg('line', {class: 'cursor'});
    this.selection = svg('rect', {class: 'selection'});
    this.surface = html('div', {
      'class': 'chart', 'tabindex': 0, 'role': 'application', 'aria-roledescription': 'chart', 'aria-label': label, 'aria-describedby': 'keys',
      'onpointerdown': (event) => this.press(event),
      'onpointermove': (event) => this.move(event),
      'onpointerup': (event) => this.release(event),
      'onpointercancel': () => this.leave(),
      'onpointerleave': () => this.leave(),
      'onfocus': () => this.surface.matches(':focus-visible') && this.read(),
      'onblur': () => this.leave(),
    }, this.picture);
    this.reset = html('button', {type: 'button', class: 'reset', onclick: () => this.zoomOut()}, 'Reset zoom');
    this.element = html('figure', {onkeydown: (event) => (event.target === this.surface || zoomOfKey(event)) && this.type(event)},
        html('figcaption', {}, title ? html('h3', {}, title) : null, controls,
            html('div', {class: 'zoom'}, html('span', {class: 'note'}, 'Drag to zoom'), this.reset)),
        this.surface);
    new ResizeObserver(() => this.draw()).observe(this.surface);
  }

  show(subject) {
    this.subject = subject;
    this.picture.setAttribute('height', this.height + (subject.phases?.length > 0 ? PHASE_STRIP_HEIGHT : 0));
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
    const length = clamp(to - from, (end - start) / MOST_ZOOM, end - start);
    // Halving and doubling leave a rounding error, which must not count as a zoom.
    const isWhole = end - start - length < (end - start) / MOST_ZOOM;
    this.from = isWhole ? start : clamp(from, start, end - length);
    this.to = isWhole ? end : Math.min(this.from + length, end);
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
          phaseStrip(view, this.subject.phases ?? []), this.selection, this.cursor));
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
    zoomUnderPointer(null);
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
    zoomUnderPointer((key) => {
      this.chosen = item;
      this.type(key);
    });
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
    this.surface.scrollIntoView({block: 'nearest'});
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
    const zoom = zoomOfKey(event);
    const action = {
      'arrowleft': () => this.goTo(this.chosen - stride),
      'arrowright': () => this.goTo(this.chosen + stride),
      'home': () => this.goTo(0),
      'end': () => this.goTo(this.lastItem),
      'p': () => this.goTo(this.landmark),
      'in': () => this.view.last > this.view.first && this.centre(1 / 2),
      'out': () => this.centre(2),
      'reset': () => this.zoomOut(),
      'enter': () => this.subject.onChoose?.(this.chosen),
    }[zoom ?? event.key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    if (zoom) this.surface.focus({preventScroll: true});
    action();
    if (document.activeElement === this.surface) this.read();
  }
}
