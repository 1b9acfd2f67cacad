// The allocator's pool at a failure, by address.
/* global html, svg, note, legend, size, exact, count, sum, runningSums, Chart, colour, markLabel */
/* exported poolMap */

// What stood in the way is often one small tensor in a pool of gigabytes.
const LEAST_WIDTH_IN_THE_WAY = 3;
// The colours that cannot be taken for the red.
const HOLDER_COLOURS = [0, 1, 2, 3, 4, 6, 7];

function describePiece(piece) {
  let title = piece.holder || (piece.in_use > 0 ? 'In use' : 'Free');
  const rows = [['Address', piece.address], ['Size', exact(piece.bytes)]];
  if (piece.chunks) {
    title = `${count(piece.chunks)} small chunks`;
    rows.push(['In use', exact(piece.in_use)], ['The largest', piece.holder]);
  }
  rows.push(['Tensor', piece.tensor]);
  return {title: piece.in_the_way ? `${title}, in the way` : title, rows: rows.filter(([, value]) => value)};
}

function drawPieces(view, pieces, fillOf, bottom) {
  const [plain, onTop] = [[], []];
  const {top} = view;
  for (let item = view.first; item <= view.last; item++) {
    const piece = pieces[item];
    const [x, width] = [view.leftOf(item), view.rightOf(item) - view.leftOf(item)];
    const used = (bottom - top) * piece.in_use / piece.bytes;
    if (piece.in_the_way) {
      const widened = Math.max(width, LEAST_WIDTH_IN_THE_WAY);
      onTop.push(svg('rect', {class: 'in-the-way', x: x - (widened - width) / 2, width: widened, y: top, height: bottom - top}),
          svg('path', {class: 'pointer', d: `M${x + width / 2},${top - 3}l-5,-9h10Z`}));
    } else if (used > 0) {
      plain.push(svg('rect', {class: width > 4 ? 'used apart' : 'used', x, width, y: bottom - used, height: used, fill: fillOf(piece)}));
    }
    if (piece.begins_region && item > view.first) onTop.push(svg('line', {class: 'region', x1: x, x2: x, y1: top - 5, y2: bottom + 5}));
  }
  const [left, right] = [view.leftOf(view.first), view.rightOf(view.last)];
  return [svg('rect', {class: 'free', x: left, width: right - left, y: top, height: bottom - top}), plain, onTop];
}

function drawRequest(view, bytes, y) {
  const room = view.right - view.left;
  const wanted = bytes / (view.to - view.from) * room;
  const width = Math.min(Math.max(2, wanted), room);
  const text = `the request, ${wanted > room ? 'which is longer than this' : 'to scale'}: ${size(bytes)}`;
  return [svg('rect', {class: 'request', x: view.left, y, width, height: 16, rx: 2}), markLabel(view, view.left + width, y + 12, text, '')];
}

function poolMap(pool) {
  const {pieces, holders, requested_bytes: request, limit_bytes: limit} = pool;
  const ends = runningSums(pieces.map((piece) => piece.bytes));
  const total = ends[ends.length - 1];
  const plainFill = holders.length > 0 ? 'var(--in-use)' : colour(0);
  const fillOf = ({holder}) => (holders.includes(holder) ? colour(HOLDER_COLOURS[holders.indexOf(holder)]) : plainFill);
  const firstInTheWay = pieces.findIndex((piece) => piece.in_the_way);
  const chart = new Chart({title: 'The pool, by address', height: 108}).show({
    isStrip: true, starts: [0, ...ends.slice(0, -1)], end: total, landmark: Math.max(firstInTheWay, 0),
    levels: pieces.map((piece) => (piece.in_the_way ? total : piece.bytes)),
    labels: () => [],
    draw: (view) => [drawPieces(view, pieces, fillOf, view.bottom - 10), request === null ? null : drawRequest(view, request, view.bottom)],
    describe: (item) => describePiece(pieces[item]),
  });
  const plain = pieces.filter((piece) => piece.in_use > 0 && !piece.in_the_way);
  const entries = holders.filter((name) => plain.some((piece) => piece.holder === name)).map((name) => ({name, fill: fillOf({holder: name})}));
  if (plain.some((piece) => !holders.includes(piece.holder))) entries.push({name: entries.length > 0 ? 'others in use' : 'in use', fill: plainFill});
  entries.push({name: 'free', fill: 'var(--free)'});
  if (firstInTheWay >= 0) entries.push({name: 'freeing this would have made room', fill: 'var(--bad)'});
  if (pieces.slice(1).some((piece) => piece.begins_region)) entries.push({name: '| the border of two regions, which never merge', fill: null});
  const inUse = sum(pieces.map((piece) => piece.in_use));
  return html('div', {class: 'pool'}, chart.element, legend(entries),
      note(`The pool is ${size(total)}, of which ${size(inUse)} is in use. ` +
        (limit === null ? 'The log does not give its limit.' : `Its limit is ${size(limit)}.`) +
        (pieces.some((piece) => piece.chunks) ? ' Small chunks are drawn together, filled as high as they are in use.' : '')));
}
