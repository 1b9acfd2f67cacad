// The totals of each kernel, to be sorted and filtered.
/* global html, size, exact, count, countOf, sum, heading, scrolling, columnHelp, textCell */
/* exported kernelTable */

const ROLES_COLUMN = 'ROLES AT PEAK';
// So train.py:9 comes before train.py:10, and dense_2 before dense_10.
const compareTexts = new Intl.Collator('en', {numeric: true}).compare;

// Each has its `cells` by heading, its bytes at the peak by role, and the `text` that the filter searches.
function readKernels({headings, rows, roles_at_peak: rolesAtPeak}) {
  return rows.map((row, i) => {
    const cells = Object.fromEntries(headings.map((name, column) => [name, row[column]]));
    cells[ROLES_COLUMN] = Object.keys(rolesAtPeak[i]).join(', ') || null;
    const texts = Object.values(cells).filter((value) => typeof value === 'string');
    return {cells, roles: rolesAtPeak[i], text: [...texts, cells.PADDING > 0 ? 'padding' : ''].join(' ').toLowerCase()};
  });
}

// Those in which anything is known. What is held at the peak stands next to the name, where a narrow window has room for it.
function kernelColumns([first, ...rest], kernels) {
  const isAtPeak = (name) => name.startsWith('AT ');
  return [first, ...rest.filter(isAtPeak), ROLES_COLUMN, ...rest.filter((name) => !isAtPeak(name))]
      .filter((name) => kernels.some(({cells}) => cells[name] !== null))
      .map((name) => ({name, isNumeric: kernels.some(({cells}) => typeof cells[name] === 'number')}));
}

function kernelCell(value, {name, isNumeric}) {
  if (name === ROLES_COLUMN) return html('td', {class: 'text roles'}, value ?? '-');
  if (!isNumeric) return textCell(value ?? '-');
  if (value === null) return html('td', {}, '-');
  return name === 'COUNT' ? html('td', {}, count(value)) : html('td', {title: exact(value)}, size(value));
}

// What is not known comes last, in either direction.
function kernelOrder({column: {name, isNumeric}, sign}) {
  return ({cells: {[name]: a}}, {cells: {[name]: b}}) => {
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    return sign * (isNumeric ? a - b : compareTexts(a, b));
  };
}

// A row for each allocator, since their bytes are never added. A kernel may have several roles, so one that the filter names gets its own sum.
function totalRows(kernels, columns, words) {
  return [...new Set(kernels.map(({cells}) => cells.ALLOCATOR))].map((allocator) => {
    const own = kernels.filter(({cells}) => cells.ALLOCATOR === allocator);
    const roles = [...new Set(own.flatMap((kernel) => Object.keys(kernel.roles)))].filter((role) => words.includes(role));
    const texts = {
      'KERNEL': `Total of ${countOf(own.length, 'kernel')}`, 'ALLOCATOR': allocator,
      [ROLES_COLUMN]: roles.map((role) => `${size(sum(own.map((kernel) => kernel.roles[role] ?? 0)))} of ${role}`).join(', '),
    };
    return html('tr', {}, columns.map((column) => {
      // The kernels' own peaks come at different times.
      if (!column.isNumeric || column.name === 'OWN PEAK') return textCell(texts[column.name] ?? '');
      const values = own.map(({cells}) => cells[column.name]);
      return kernelCell(values.includes(null) ? null : sum(values), column);
    }));
  });
}

function kernelTable(data) {
  const kernels = readKernels(data);
  const columns = kernelColumns(data.headings, kernels);
  const filter = html('input', {'type': 'search', 'placeholder': 'Filter by kernel, line, layer or role', 'aria-label': 'Filter kernels', 'oninput': draw});
  const shown = html('span', {class: 'note', role: 'status'});
  const [body, totals] = [html('tbody', {}), html('tfoot', {})];
  let order = {column: columns.find((column) => column.isNumeric), sign: -1};

  const headingCells = columns.map((column) => heading(column.name, column.isNumeric, (text) => html('button', {
    type: 'button',
    onclick() {
      if (order.column === column) order = {column, sign: -order.sign};
      else order = {column, sign: column.isNumeric ? -1 : 1};
      draw();
    },
  }, text)));

  function draw() {
    const words = filter.value.toLowerCase().split(/\s+/);
    const chosen = kernels.filter(({text}) => words.every((word) => text.includes(word)));
    totals.replaceChildren(...totalRows(chosen, columns, words));
    body.replaceChildren(...chosen.sort(kernelOrder(order)).map(({cells}) => html('tr', {}, columns.map((column) => kernelCell(cells[column.name], column)))));
    const direction = order.sign < 0 ? 'descending' : 'ascending';
    columns.forEach((column, i) => headingCells[i].setAttribute('aria-sort', column === order.column ? direction : 'none'));
    shown.textContent = `${count(chosen.length)} of ${count(data.count)}` +
        (data.count > kernels.length ? `; only the ${count(kernels.length)} that hold the most at the peak are in this file, and in its totals` : '');
  }

  draw();
  return [filter, shown, scrolling('Kernels', html('table', {}, html('thead', {}, html('tr', {}, headingCells)), body, totals)),
    columnHelp(columns.map((column) => column.name))];
}
