// A column browser for the tree. Each column lists the children of the node selected in the previous one.

/** Descends by `path`, then by first children. A null `query` means a click, which keeps the scroll position. */
function showTree(root, path, query = null) {
  const container = find("#tree-columns");
  const scrollOffsets = [...container.children].map((column) => column.scrollTop);
  const columns = [];
  const currentPath = [];
  let node = root;
  while (node.children.length) {
    const parentPath = [...currentPath];
    const chosen = path[currentPath.length] ?? 0;
    columns.push(node.children.map((child, index) => {
      const names = child.items.slice(0, 3).join(" · ");
      return createToggleButton(index === chosen, () => showTree(root, [...parentPath, index]),
        createElement("span", { title: names }, names), createElement("small", {}, `${formatCount(child.size)} ›`));
    }));
    currentPath.push(chosen);
    node = node.children[chosen];
  }
  const items = node.items.map((name) =>
    createElement("div", { className: query && matchesQuery(name, query) ? "found" : "" }, createElement("span", { title: name }, name)));
  const unlisted = node.size - node.items.length;
  if (unlisted) items.push(createElement("div", {}, createElement("small", {}, `and ${formatCount(unlisted)} more`)));

  container.replaceChildren(...[...columns, items].map((rows) => createElement("div", { className: "column" }, rows)));
  [...container.children].forEach((column, level) => {
    const marked = column.querySelector('[aria-pressed="true"], .found');
    if (query !== null && marked) column.scrollTop = marked.offsetTop - column.offsetTop - column.clientHeight / 2;
    else if (level < path.length) column.scrollTop = scrollOffsets[level] ?? 0;
  });
  if (query === null) container.children[path.length - 1].children[path.at(-1)].focus({ preventScroll: true });
}

const matchesQuery = (name, query) => name.toLowerCase().includes(query.toLowerCase());

/** Returns the child indices that lead to the first item whose name contains `query`, or null. */
function findPath(node, query) {
  if (!node.children.length) return node.items.some((name) => matchesQuery(name, query)) ? [] : null;
  for (const [index, child] of node.children.entries()) {
    const subpath = findPath(child, query);
    if (subpath) return [index, ...subpath];
  }
  return null;
}

function browseTree({ method, root }) {
  const description = `How ${method} groups the ${formatCount(root.size)} items. A group is named after its items with the highest reward.`;
  const defaultPath = findPath(root, root.items[0]) ?? [];
  find("#tree-text").textContent = description;
  find("#tree-search").oninput = ({ target: { value } }) => {
    const path = value ? findPath(root, value) : defaultPath;
    find("#tree-text").textContent = path ? description : "No item in this report matches the search.";
    if (path) showTree(root, path, value);
  };
  showTree(root, defaultPath, "");
}
