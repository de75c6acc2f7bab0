// The scan's summary and the operator's learning curve, to read, print or save.

import { download, part } from "./dom.js";
import { request } from "./service.js";

export class Sheet {
  #live;
  #curvePath = null;
  #name = "";
  #asked = 0;
  #frame = part("sheet").querySelector("iframe");

  constructor(live) {
    this.#live = live;
    part("show-summary").onclick = () => this.showSummary();
    part("show-curve").onclick = () => this.#show(this.#curvePath, "learning-curve.html");
    part("print").onclick = () => this.#frame.contentWindow.print();
    part("save").onclick = () => download(this.#name, this.#frame.srcdoc);
  }

  follow({ scan: { operator }, simulated }, hasJustEnded) {
    this.#curvePath = operator && `v1/history/report?${new URLSearchParams({ operator, simulated })}`;
    part("show-curve").hidden = !operator;
    if (hasJustEnded && document.body.dataset.feedback === "on" && !part("live").hidden) this.showSummary();
  }

  showSummary() {
    return this.#show(`${this.#live.scanPath}/summary`, "scan-summary.html");
  }

  clear() {
    this.#asked += 1;
    this.#frame.srcdoc = "";
    part("sheet").close();
  }

  async #show(path, name) {
    const asked = ++this.#asked;
    const page = await request(path).then((got) => got.text(), () => "<p>The report cannot be fetched.</p>");
    if (asked !== this.#asked) return;
    this.#frame.srcdoc = page;
    this.#name = name;
    if (!part("sheet").open) part("sheet").showModal();
  }
}
