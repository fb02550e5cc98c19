const FOCUSABLE = 'a, button';

/**
 * Gives an element new content by changing only what differs, so that a redraw keeps the focus, selected text and a
 * click in progress. If the focused control has moved, the focus follows it. If it is gone, its successor is focused.
 */
export function redraw(parent: HTMLElement, children: readonly (Node | string)[]): void {
  const controls = (): HTMLElement[] => [...parent.querySelectorAll<HTMLElement>(FOCUSABLE)];
  const focused = document.activeElement;
  const index = focused instanceof HTMLElement && parent.contains(focused) ? controls().indexOf(focused) : -1;
  const purpose = purposeOf(focused);
  update(
    parent,
    children.map((child) => (typeof child === 'string' ? new Text(child) : child)),
  );
  if (index < 0 || (focused?.isConnected && purposeOf(focused) === purpose)) return;
  const now = controls();
  const distance = (control: HTMLElement): number => Math.abs(now.indexOf(control) - index);
  const [same] = now.filter((each) => purposeOf(each) === purpose).sort((a, b) => distance(a) - distance(b));
  const fallback = parent.closest<HTMLElement>('[tabindex]');
  (same ?? now[index] ?? now.at(-1) ?? fallback)?.focus({ preventScroll: true });
}

const purposeOf = (control: Element | null): string | undefined =>
  ['data-key', 'data-go', 'data-open'].map((name) => control?.getAttribute(name)).find(Boolean) ?? undefined;

function update(parent: Node, children: readonly Node[]): void {
  const old = [...parent.childNodes];
  for (const [index, child] of children.entries()) {
    const before = old[index];
    if (!before) parent.appendChild(child);
    else if (before.isEqualNode(child)) continue;
    else if (before instanceof Element && child instanceof Element && before.tagName === child.tagName) {
      copyAttributes(child, before);
      update(before, [...child.childNodes]);
    } else before.replaceWith(child);
  }
  for (const extra of old.slice(children.length)) extra.remove();
}

function copyAttributes(from: Element, to: Element): void {
  for (const name of to.getAttributeNames()) if (!from.hasAttribute(name)) to.removeAttribute(name);
  for (const { name, value } of from.attributes) {
    // The content security policy lets a script set styles, but not the style attribute.
    if (name === 'style' && to instanceof HTMLElement) to.style.cssText = value;
    else if (to.getAttribute(name) !== value) to.setAttribute(name, value);
  }
}
