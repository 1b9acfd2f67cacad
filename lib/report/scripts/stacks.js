// Series of bytes, one upon another. A series has a name, a fill and a value for each item.
/* global svg, exact */
/* exported colour, roleFill, drawStack, stackRows, ROLES_FROM_BOTTOM */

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
