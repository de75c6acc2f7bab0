// Talking to the service. A token may come as `#token=...`.

const FRAME_HEADER_BYTES = 24;
const SILENCE_MS = 3000; // The service sends its status every second.

// Not URLSearchParams, which would turn a token's "+" into a space.
const given = location.hash.match(/^#token=(.+)/)?.[1];
if (given) {
  setToken(given.replace(/(%[0-9a-f]{2})+/gi, (escaped) => new URLSearchParams(`t=${escaped}`).get("t")));
  history.replaceState(null, "", location.pathname + location.search);
}

export function setToken(token) {
  // No token has other characters, and a header with them could not even be sent.
  sessionStorage.setItem("token", token.trim().replace(/[^!-~]/g, "?"));
}

export const hasToken = () => Boolean(sessionStorage.getItem("token"));
export const roomPath = (room) => `v1/rooms/${encodeURIComponent(room)}`;

/** Like fetch, with the token. A refusal throws an error with the service's reason and `status`. */
export async function request(path, options = {}) {
  const token = sessionStorage.getItem("token");
  const headers = { ...options.headers, ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(path, { ...options, headers });
  if (response.ok) return response;
  throw Object.assign(new Error((await response.json()).error), { status: response.status });
}

export const get = async (path) => (await request(path)).json();

export async function send(path, body = {}, method = "POST") {
  const headers = { "Content-Type": "application/json" };
  return (await request(path, { method, headers, body: JSON.stringify(body) })).json();
}

/** Watch a room until the connection is lost. A score comes with the JPEG of its frame, or null. */
export function watch(room, onMessage) {
  const url = new URL(`${roomPath(room)}/scores`, location);
  url.protocol = url.protocol.replace("http", "ws");
  url.search = new URLSearchParams({ preview: true, token: sessionStorage.getItem("token") ?? "" });
  const socket = new WebSocket(url);
  return new Promise((lost) => {
    let jpeg = null;
    let watchdog = setTimeout(giveUp, SILENCE_MS);
    socket.onclose = giveUp;
    socket.onmessage = ({ data }) => {
      clearTimeout(watchdog);
      watchdog = setTimeout(giveUp, SILENCE_MS);
      if (data instanceof Blob) {
        jpeg = data.slice(FRAME_HEADER_BYTES, data.size, "image/jpeg");
      } else {
        onMessage(JSON.parse(data), jpeg);
        jpeg = null;
      }
    };

    function giveUp() {
      clearTimeout(watchdog);
      socket.onclose = socket.onmessage = null;
      socket.close();
      lost();
    }
  });
}
