// What is live at the peak, as a tree of layers or scopes whose widths are their bytes.
/* global html, note, legend, size, exact, count, percent, sum, roleFill, ROLES_FROM_BOTTOM, showTooltip, hideTooltip, announce,
   zoomOfKey, zoomUnderPointer */
/* exported peakTree */

const DEEPEST_SCOPE = 8;
const LEAST_SHARE_OF_CELL = 0.004;

function pathOf(share) {
  const owner = share.layer || share.source;
  return owner ? [owner, share.label] : share.label.split('/');
}

function growTree(allocator) {
  const makeNode = (name, parent) => ({name, parent, bytes: 0, buffers: 0, byRole: new Map(), children: new Map()});
  const root = makeNode(allocator.name, null);
  const unlisted = allocator.peak_bytes - sum(allocator.at_peak.map((share) => share.bytes));
  for (const share of [...allocator.at_peak, {label: '(smaller ones)', role: null, bytes: unlisted, buffers: 0}]) {
    if (share.bytes === 0) continue;
    let node = root;
    for (const name of pathOf(share)) {
      if (!node.children.has(name)) node.children.set(name, makeNode(name, node));
      node = node.children.get(name);
    }
    node.share = node.share ?? share;
    for (; node !== null; node = node.parent) {
      node.bytes += share.bytes;
      node.buffers += share.buffers;
      if (share.role) node.byRole.set(share.role, (node.byRole.get(share.role) ?? 0) + share.bytes);
    }
  }
  return root;
}

function fullName(node) {
  return node.parent?.parent ? `${fullName(node.parent)}/${node.name}` : node.name;
}

function mainRole(node) {
  return [...node.byRole].sort((a, b) => b[1] - a[1])[0]?.[0];
}

function describeNode(node, whole) {
  const rows = [['Size', exact(node.bytes)], ['Share of the peak', percent(node.bytes, whole)], ['Mostly', mainRole(node)],
    ['Buffers', node.parent && node.buffers > 0 && count(node.buffers)], ['Largest', node.share?.tensor], ['Source', node.share?.source]];
  return {title: fullName(node), rows: rows.filter(([, value]) => value)};
}

// The cells under `top`, row by row. Their edges and widths are shares of its width.
function layOutCells(top) {
  const rows = [];
  (function place(node, left, depth) {
    const width = node.bytes / top.bytes;
    if (width < LEAST_SHARE_OF_CELL || depth === DEEPEST_SCOPE) return;
    rows[depth] = rows[depth] ?? [];
    rows[depth].push({node, left, width, depth});
    for (const child of [...node.children.values()].sort((a, b) => b.bytes - a.bytes)) {
      place(child, left, depth + 1);
      left += child.bytes / top.bytes;
    }
  })(top, 0, 0);
  return rows;
}

function peakTree(allocator) {
  const root = growTree(allocator);
  const tree = html('div', {'class': 'icicle', 'role': 'group', 'aria-label': `What was live at the peak of ${allocator.name}`});
  const reset = html('button', {type: 'button', class: 'reset', onclick: () => zoomTo(root, true)}, 'Reset zoom');
  const figure = html('figure', {}, html('figcaption', {}, html('h3', {}, 'Live at the peak'),
      html('div', {class: 'zoom'}, html('span', {class: 'note'}, 'Click to zoom'), reset)), tree);
  let rows;

  function type(event, cell) {
    const row = rows[cell.depth];
    const target = {
      ArrowLeft: row[row.indexOf(cell) - 1],
      ArrowRight: row[row.indexOf(cell) + 1],
      ArrowUp: rows[cell.depth - 1]?.find((other) => other.node === cell.node.parent),
      ArrowDown: rows[cell.depth + 1]?.find((other) => other.node.parent === cell.node),
    }[event.key];
    if (event.key.startsWith('Arrow')) event.preventDefault();
    const top = rows[0][0].node;
    const zoomed = {in: cell.depth > 0 ? cell.node : rows[1]?.[0].node, out: top.parent, reset: root}[zoomOfKey(event)];
    if (zoomed) zoomTo(zoomed, true);
    if (!target) return;
    cell.button.tabIndex = -1;
    target.button.tabIndex = 0;
    target.button.focus();
  }

  function makeButton(cell) {
    const {node, left, width, depth} = cell;
    const reading = describeNode(node, allocator.peak_bytes);
    const role = node === root ? null : mainRole(node);
    cell.button = html('button', {
      type: 'button', class: 'cell', tabindex: depth === 0 ? 0 : -1,
      style: {left: `${left * 100}%`, width: `${width * 100}%`, background: roleFill(role ?? 'other')},
      onclick: () => zoomTo(depth === 0 ? node.parent ?? node : node, true),
      onkeydown: (event) => type(event, cell),
      onpointermove(event) {
        showTooltip(reading, event.clientX, event.clientY);
        zoomUnderPointer((key) => type(key, cell));
      },
      onpointerleave() {
        hideTooltip();
        zoomUnderPointer(null);
      },
      onblur: hideTooltip,
      onfocus() {
        if (!cell.button.matches(':focus-visible')) return;
        cell.button.scrollIntoView({block: 'nearest'});
        const box = cell.button.getBoundingClientRect();
        showTooltip({...reading, keys: '← → ↑ ↓ move · + − zoom · 0 resets'}, box.left, box.bottom);
        announce(reading);
      },
    }, html('span', {}, `${depth === 0 ? fullName(node) : node.name} · ${size(node.bytes)}`));
    return cell.button;
  }

  function zoomTo(top, takesFocus) {
    rows = layOutCells(top);
    tree.replaceChildren(...rows.map((row) => html('div', {}, row.map(makeButton))));
    figure.classList.toggle('zoomed', top !== root);
    hideTooltip();
    zoomUnderPointer(null);
    if (takesFocus) rows[0][0].button.focus();
  }

  zoomTo(root, false);
  const roles = ROLES_FROM_BOTTOM.filter((role) => root.byRole.has(role));
  return html('div', {}, figure, legend(roles.map((role) => ({name: role, fill: roleFill(role)}))),
      note('Each bar has the colour of the role that most of it has, and its size includes padding.'));
}
