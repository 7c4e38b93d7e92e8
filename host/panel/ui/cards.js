// A grid whose cards stay in place as their items change, and so keep their focus and open menus.

import { h } from "./dom.js";

/**
 * @template Item
 * @template {{element: HTMLElement, update: (item: Item) => void, dispose?: () => void}} Card
 * @param {(item: Item) => string} keyOf
 * @param {(item: Item) => Card} make
 */
export function cardGrid(keyOf, make) {
  const element = h("div.cards");
  /** @type {Map<string, Card>} */
  const cards = new Map();
  /** @param {Item[]} items */
  function show(items) {
    const keys = new Set(items.map(keyOf));
    for (const [key, card] of cards) {
      if (keys.has(key)) continue;
      card.dispose?.();
      card.element.remove();
      cards.delete(key);
    }
    let place = element.firstElementChild;
    for (const item of items) {
      const card = cards.get(keyOf(item)) ?? make(item);
      if (card.element === place) place = place.nextElementSibling;
      else element.insertBefore(card.element, place);
      cards.set(keyOf(item), card);
      card.update(item);
    }
  }
  return { element, cards, show };
}
