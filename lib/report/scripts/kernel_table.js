// The totals of each kernel, to be sorted and filtered.
/* global html, size, exact, count, heading, scrolling, columnHelp, textCell */
/* exported kernelTable */

function kernelTable({count: total, headings, rows}) {
  const columns = headings.map((name, index) => ({name, index, isNumeric: rows.some((row) => typeof row[index] === 'number')}))
      .filter(({index}) => rows.some((row) => row[index] !== null));
  // The figure that the rows are first sorted by stands next to the name, where a narrow window has room for it.
  const atPeak = columns.findIndex(({name}) => name.startsWith('AT '));
  if (atPeak > 0) columns.splice(1, 0, ...columns.splice(atPeak, 1));
  const filter = html('input', {'type': 'search', 'placeholder': 'Filter by kernel, line or layer', 'aria-label': 'Filter kernels', 'oninput': draw});
  const shown = html('span', {class: 'note', role: 'status'});
  const body = html('tbody', {});
  let order = {column: columns.find((column) => column.isNumeric), sign: -1};

  const headingCells = columns.map((column) => heading(column.name, column.isNumeric, (text) => html('button', {
    type: 'button',
    onclick() {
      if (order.column === column) order = {column, sign: -order.sign};
      else order = {column, sign: column.isNumeric ? -1 : 1};
      draw();
    },
  }, text)));

  function cell(value, {name, isNumeric}) {
    if (!isNumeric) return textCell(value ?? '-');
    if (value === null) return html('td', {}, '-');
    return name === 'COUNT' ? html('td', {}, count(value)) : html('td', {title: exact(value)}, size(value));
  }

  function draw() {
    const words = filter.value.toLowerCase().split(/\s+/);
    const matches = (row) => {
      const text = row.filter((value) => typeof value === 'string').join(' ').toLowerCase();
      return words.every((word) => text.includes(word));
    };
    const key = (row) => row[order.column.index] ?? (order.column.isNumeric ? -1 : '');
    const chosen = rows.filter(matches).sort((a, b) => order.sign * (Number(key(a) > key(b)) - Number(key(a) < key(b))));
    body.replaceChildren(...chosen.map((row) => html('tr', {}, columns.map((column) => cell(row[column.index], column)))));
    const direction = order.sign < 0 ? 'descending' : 'ascending';
    columns.forEach((column, i) => headingCells[i].setAttribute('aria-sort', column === order.column ? direction : 'none'));
    shown.textContent = `${count(chosen.length)} of ${count(total)}` +
        (total > rows.length ? `; only the ${count(rows.length)} that hold the most at the peak are in this file` : '');
  }

  draw();
  return [filter, shown, scrolling('Kernels', html('table', {}, html('thead', {}, html('tr', {}, headingCells)), body)),
    columnHelp(columns.map((column) => column.name))];
}
