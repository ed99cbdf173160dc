"use strict";

// Draws a topology with one finding marked on it. Symbols keep their size on the screen at any zoom.
class TopologyMap {
  constructor(svg) {
    this.svg = svg;
    svg.addEventListener("pointerdown", (event) => svg.setPointerCapture(event.pointerId));
    svg.addEventListener("pointermove", (event) => {
      if (!event.buttons) return;
      this.x -= event.movementX / this.scale;
      this.y -= event.movementY / this.scale;
      this.draw();
    });
    svg.addEventListener("wheel", (event) => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      this.zoom(event.deltaY < 0 ? 1.2 : 1 / 1.2);
    });
    new ResizeObserver(() => this.topology && this.fit(this.inView)).observe(svg);
  }

  show(topology, finding) {
    Object.assign(this, { topology, finding, here: null });
    this.large = topology.nodes.length > 40;
    this.svg.classList.toggle("large", this.large);
    const cutEnds = finding.cutLinks.flatMap((index) => topology.links[index]);
    this.marked = new Set([...finding.path, ...finding.ends, ...finding.cutNodes, ...cutEnds]);
    this.fit(this.large && this.marked.size ? [...this.marked].map((index) => topology.nodes[index]) : topology.nodes);
  }

  standAt(node) {
    this.here = node;
    this.draw();
  }

  fit(nodes = this.topology.nodes) {
    this.inView = nodes;
    const extent = (axis) => [Math.min(...nodes.map((node) => node[axis])), Math.max(...nodes.map((node) => node[axis]))];
    const [[left, right], [top, bottom]] = [extent("x"), extent("y")];
    const { width, height } = this.svg.getBoundingClientRect();
    this.x = (left + right) / 2;
    this.y = (top + bottom) / 2;
    this.scale = Math.max(0.01, Math.min(Math.max(width - 300, width / 2) / (right - left || 1), (height - 100) / (bottom - top || 1), 2));
    this.draw();
  }

  zoom(factor) {
    this.scale *= factor;
    this.draw();
  }

  draw() {
    const { topology, finding } = this;
    const { width, height } = this.svg.getBoundingClientRect();
    const at = topology.nodes.map(({ x, y }) => [(x - this.x) * this.scale + width / 2, (y - this.y) * this.scale + height / 2]);
    const cutLinks = new Set(finding.cutLinks);
    const links = topology.links.map(([a, b], index) =>
      shape("path", { class: cutLinks.has(index) ? "link cut" : "link", d: `M${at[a]}L${at[b]}` }));
    const steps = finding.path.slice(1).map((node, index) => arrow(at[finding.path[index]], at[node]));
    const head = shape("marker", { id: "arrow", viewBox: "0 0 8 8", refX: 6, refY: 4, markerWidth: 4.5, markerHeight: 4.5, orient: "auto" },
      shape("path", { d: "M0 0L8 4L0 8z" }));
    const indexes = [...topology.nodes.keys()].filter((index) => !this.marked.has(index));
    const [plain, marked] = [indexes, [...this.marked]].map((some) => some.map((index) => this.node(index, at[index])));
    this.svg.replaceChildren(head, shape("g", {}, ...links), shape("g", {}, ...plain), ...steps, ...marked);
  }

  node(index, position) {
    const { name, kind } = this.topology.nodes[index];
    const { path, ends, cutNodes } = this.finding;
    const roles = { way: path.includes(index), end: ends.includes(index), cut: cutNodes.includes(index), here: index === this.here };
    const prominent = !this.large || this.marked.has(index);
    const r = prominent ? 10 : 4;
    const symbol = kind === "node" ? shape("circle", { r })
      : shape("rect", { x: -r, y: -r, width: 2 * r, height: 2 * r, rx: 2, transform: `rotate(${kind === "host" ? 0 : 45})` });
    const label = prominent || this.scale > 1.5 ? [shape("text", { y: r + 15, "font-size": prominent ? 13 : 10 }, name)] : [];
    const classes = ["node", ...Object.keys(roles).filter((role) => roles[role])].join(" ");
    return shape("g", { class: classes, transform: `translate(${position})` }, symbol, ...label, shape("title", {}, name));
  }
}

// It bends to its left, so that the two directions of a link stay apart.
function arrow([x1, y1], [x2, y2]) {
  const length = Math.hypot(x2 - x1, y2 - y1) || 1;
  const point = (along, aside) =>
    [x1 + ((x2 - x1) * along + (y2 - y1) * aside) / length, y1 + ((y2 - y1) * along - (x2 - x1) * aside) / length];
  const gap = Math.min(14, length / 3);
  return shape("path", { class: "step", d: `M${point(gap, 4)}Q${point(length / 2, Math.min(24, length / 4))} ${point(length - gap, 4)}` });
}

function shape(tag, attributes, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Strings become text nodes, so nothing from the input is ever read as markup.
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}
