"use strict";
// A refresh changes the page in place. Nodes that stay keep their focus, selection and hover, and take their clicks.
const identity = (node) => node.dataset?.key ?? node.dataset?.id;

// patch makes a node the same as another of its kind, and takes from that one the children that it lacks.
function patch(node, model) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== model.nodeValue) node.nodeValue = model.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  patchChildren(node, model);
}

function patchChildren(node, model) {
  // Children pair up by their identity or, with none, in order among those of one tag.
  const sort = (child) => child.nodeName + " " + (identity(child) ?? "");
  const spare = new Map();
  for (const child of node.childNodes) {
    if (!spare.has(sort(child))) spare.set(sort(child), []);
    spare.get(sort(child)).push(child);
  }
  const children = [...model.childNodes].map((wanted) => {
    const child = spare.get(sort(wanted))?.shift();
    if (child) patch(child, wanted);
    return child ?? wanted;
  });
  for (const unused of [...spare.values()].flat()) unused.remove();
  let next = node.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else node.insertBefore(child, next);
  }
}

// keepingPlace makes a change, and then puts back the scroll, focus and selection that moving a node has cost.
function keepingPlace(change) {
  const focused = document.activeElement;
  const { anchorNode, anchorOffset, focusNode, focusOffset, isCollapsed } = getSelection();
  const inSight = [...document.querySelectorAll(".card")]
    .map((card) => ({ card, health: card.className, box: card.getBoundingClientRect() }))
    .filter(({ box }) => box.bottom > 0 && box.top < innerHeight);
  const scrolled = scrollY > 0;

  change();

  if (focused?.isConnected && document.activeElement !== focused) focused.focus({ preventScroll: true });
  const now = getSelection();
  const selectionMoved = now.anchorNode !== anchorNode || now.focusNode !== focusNode;
  if (!isCollapsed && selectionMoved && anchorNode.isConnected && focusNode.isConnected) {
    const within = (node, offset) => Math.min(offset, node.length ?? node.childNodes.length);
    now.setBaseAndExtent(anchorNode, within(anchorNode, anchorOffset), focusNode, within(focusNode, focusOffset));
  }
  // A card whose health has changed has gone to another place in the order, and is no landmark.
  const landmark = inSight.find(({ card, health }) => card.isConnected && card.className === health);
  if (scrolled && landmark) {
    const shift = landmark.card.getBoundingClientRect().top - landmark.box.top;
    if (Math.abs(shift) >= 1) scrollBy(0, shift);
  }
}
