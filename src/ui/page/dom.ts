import { LOOKS, describeState } from './looks.js';

export type Child = Node | string | undefined | false;

/** Creates an element. String children become text nodes and are never parsed as HTML. */
export function make<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className: string,
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const element = document.createElement(tag);
  if (className) element.className = className;
  for (const child of children) if (child) element.append(child);
  return element;
}

export function withAttributes<Type extends Element>(
  element: Type,
  attributes: Record<string, string | number | boolean | undefined>,
): Type {
  for (const [name, value] of Object.entries(attributes))
    if (value === undefined) element.removeAttribute(name);
    else element.setAttribute(name, String(value));
  return element;
}

export function byId<Type extends HTMLElement = HTMLElement>(id: string): Type {
  return document.getElementById(id) as Type;
}

/** A state's symbol. Screen readers skip it, since the state is always there in words too. */
export function sign(state: string): HTMLElement {
  const { look } = describeState(state);
  return withAttributes(make('span', `sign ${look}`, LOOKS[look].sign), { 'aria-hidden': true });
}

export function badge(state: string): HTMLElement {
  const { look, label } = describeState(state);
  return make('span', `badge ${look}`, sign(state), ` ${label}`);
}

/** The narrow layout, in which the panel covers the page. Keep this the same as in phone.css. */
export const PHONE = matchMedia('(max-width: 860px)');
