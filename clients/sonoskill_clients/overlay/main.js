// Finding the room, and staying connected to it.

import { askForToken, wireControls } from "./controls.js";
import { make, part, write } from "./dom.js";
import { Live } from "./live.js";
import { Review } from "./review.js";
import { get, watch } from "./service.js";

const RETRY_MS = 700;

const wanted = new URLSearchParams(location.search).get("room");
const live = new Live();
const review = new Review();
wireControls(live, review);

for (;;) {
  try {
    const rooms = await get("v1/rooms");
    const names = rooms.map(({ room }) => room);
    // A room that was being watched is made again if the service has restarted without it.
    live.room ??= wanted === null ? usual(names) : names.find((name) => name === wanted);
    review.titles = rooms[0]?.titles;
    offer(live.room ? null : names);
    if (live.room) {
      await watch(live.room, (message, jpeg) => live.take(message, jpeg));
      live.lose("Connection lost. Reconnecting…");
    }
  } catch (error) {
    live.lose(error.status === 401 ? askForToken() : "Connection lost. Reconnecting…");
  }
  await new Promise((retry) => setTimeout(retry, RETRY_MS));
}

function usual(names) {
  return names.length === 1 ? names[0] : names.find((name) => name === "default");
}

function offer(names) {
  part("rooms").hidden = !names;
  live.display.root.hidden = Boolean(names);
  const list = part("rooms").querySelector("ul");
  if (!names || list.dataset.names === String(names)) return;
  list.dataset.names = names;
  write(part("rooms").querySelector("h2"), `${wanted === null ? "" : `There is no room “${wanted}”. `}Choose a room`);
  const items = names.map((room) => {
    const item = make("li");
    item.append(make("a", { textContent: room, href: `?${new URLSearchParams({ room })}` }));
    return item;
  });
  list.replaceChildren(...items);
}
