// Memory as curves, stacked by role or by band.
/* global svg, exact, sum, runningSums, highestBetween, switcher */
/* exported colour, roleFill, drawStack, stackRows, ROLES_FROM_BOTTOM, readCurve, readIntervals, stackingSwitcher */

// Series of bytes, one upon another. A series has a name, a fill and a value for each item.

// What lasts is at the bottom, so that a spike does not shake it.
const ROLES_FROM_BOTTOM = ['weights', 'optimizer', 'inputs', 'other', 'leaked', 'activations', 'gradients', 'scratch', 'padding'];

function colour(index) {
  return `var(--c${index})`;
}

function roleFill(role) {
  return `var(--${role})`;
}

// For each column in which items begin, the highest of them and the last, so that neither a peak nor a pause is lost.
function itemsToDraw(view, levels) {
  // A spike of one pixel is too faint to show its colours.
  const COLUMN_WIDTH = 2;
  const columnOf = (item) => Math.floor(view.leftOf(item) / COLUMN_WIDTH) * COLUMN_WIDTH;
  const drawn = [];
  for (let next = view.first; next <= view.last;) {
    const x = columnOf(next);
    let highest = next;
    for (; next <= view.last && columnOf(next) === x; next++) {
      if (levels[next] > levels[highest]) highest = next;
    }
    drawn.push({item: highest, x});
    const lastOneHolds = view.rightOf(next - 1) >= x + 2 * COLUMN_WIDTH;
    if (lastOneHolds && highest !== next - 1) drawn.push({item: next - 1, x: x + COLUMN_WIDTH});
  }
  return drawn;
}

// Each is filled down to the axis and covered by those below it, which leaves no seams.
function drawStack(view, allSeries, levels) {
  const drawn = itemsToDraw(view, levels);
  const end = Math.max(view.rightOf(view.last), drawn[drawn.length - 1].x + 1);
  const tops = drawn.map(() => 0);
  return allSeries.map(({fill, values}) => {
    const edge = drawn.map(({item, x}, i) => {
      tops[i] += values[item];
      return `H${x}V${view.y(tops[i]).toFixed(1)}`;
    });
    return svg('path', {class: 'band', fill, d: `M${drawn[0].x},${view.bottom}${edge.join('')}H${end}V${view.bottom}Z`});
  }).reverse();
}

// For a reading, from the top down.
function stackRows(allSeries, item) {
  return allSeries.filter(({values}) => values[item] > 0).map(({name, fill, values}) => [name, exact(values[item]), fill]).reverse();
}

// Unpacks what curves.cpp wrote into series of bytes, by role and by band.

// An interval is some like buffers that are live from one sample until another.
function readIntervals({intervals: numbers, kinds: rows, texts}, roles) {
  const [MADE, FREED] = [1, 2];
  const kinds = rows.map(([label, later, layer, source, tensor, role, band, bytes, padding, inBlock, mainRole]) => ({
    label: texts[label], later: texts[later], layer: texts[layer], source: texts[source], tensor: texts[tensor],
    role: roles[role], mainRole: roles[mainRole], band, bytes, padding, inBlock: inBlock === 1,
  }));
  const intervals = [];
  for (let i = 0, from = 0; i < numbers.length; i += 5) {
    const [kind, gap, length, count, flags] = numbers.slice(i, i + 5);
    from += gap;
    intervals.push({kind: kinds[kind], from, until: from + length, count, isMade: (flags & MADE) > 0, isFreed: (flags & FREED) > 0});
  }
  return intervals;
}

function readChanges(pairs, length) {
  const changes = new Array(length + 1).fill(0);
  for (let i = 0, sample = 0; i < pairs.length; i += 2) {
    sample += pairs[i];
    changes[sample] = pairs[i + 1];
  }
  return changes;
}

// The bands that move least over the whole run, for their size, go at the bottom, so that a spike does not shake them.
function calmestFirst({whole_run: run}) {
  const unrests = run.rest_by_band.map((pairs) => {
    const changes = readChanges(pairs, run.times.length);
    return sum(changes.map(Math.abs)) / Math.max(sum(runningSums(changes)), 1);
  });
  return unrests.map((_, band) => band).sort((a, b) => unrests[a] - unrests[b]);
}

// `stackings` has the series by role and those by band, each from the bottom up. `partOf` gives the bytes of a kind that are in one.
function readCurve(data, length, intervals, allocator, roles) {
  const byRole = new Map(roles.map((role, i) => [role, readChanges(data.rest_by_role[i], length)]));
  const byBand = data.rest_by_band.map((pairs) => readChanges(pairs, length));
  for (const {kind, from, until, count} of intervals) {
    const requested = kind.bytes - kind.padding;
    for (const [changes, bytes] of [[byRole.get(kind.role), requested], [byBand[kind.band], requested], [byRole.get('padding'), kind.padding]]) {
      changes[from] += bytes * count;
      changes[until] -= bytes * count;
    }
  }
  const valuesOf = (changes) => runningSums(changes.slice(0, length));
  const isUsed = ({values}) => values.some((value) => value > 0);
  const requestedIf = (isIn, kind) => (isIn ? kind.bytes - kind.padding : 0);
  const roleSeries = ROLES_FROM_BOTTOM.map((role) => ({
    name: role, fill: roleFill(role), values: valuesOf(byRole.get(role)),
    partOf: (kind) => (role === 'padding' ? kind.padding : requestedIf(kind.role === role, kind)),
  }));
  const bandSeries = calmestFirst(allocator).map((band) => ({
    name: allocator.bands[band], fill: colour(band), values: valuesOf(byBand[band]), partOf: (kind) => requestedIf(kind.band === band, kind),
  }));
  const folded = {name: 'folded, so of unknown use', fill: 'var(--folded)', values: valuesOf(readChanges(data.folded, length)), partOf: () => 0};
  const levels = folded.values.map((bytes, i) => bytes + sum(roleSeries.map(({values}) => values[i])));
  const peak = highestBetween(levels, 0, length - 1);
  const unexplained = roleSeries.find(({name}) => name === 'other').values[peak];
  return {
    levels, peak,
    stackings: [[...roleSeries, folded].filter(isUsed), [...bandSeries, roleSeries[roleSeries.length - 1], folded].filter(isUsed)],
    // Roles say little where most of the peak has none.
    firstStacking: unexplained > levels[peak] / 2 ? 1 : 0,
  };
}

function stackingSwitcher(allocator, pressed, onChange) {
  return switcher('Stack by', ['role', allocator.band_noun], pressed, onChange);
}
