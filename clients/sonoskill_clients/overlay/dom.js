// Small ways with the page.

export const part = (id) => document.getElementById(id);
export const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
export const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

/** Text that has not changed is left alone, or a screen reader would say it again. */
export function write(element, text) {
  if (element.textContent !== (text || "")) element.textContent = text || "";
}

/** A line that is there only while it has something to say. */
export function note(id, text, bad = false) {
  write(part(id), text);
  part(id).hidden = !text;
  part(id).classList.toggle("bad", bad);
}

/** Show a JPEG in an image, or hide the image. */
export function showImage(image, jpeg) {
  if (image.jpeg === jpeg) return;
  URL.revokeObjectURL(image.src);
  Object.assign(image, { jpeg, hidden: !jpeg });
  if (jpeg) image.src = URL.createObjectURL(jpeg);
  else image.removeAttribute("src");
}

export function download(name, text) {
  const link = make("a", { download: name, href: URL.createObjectURL(new Blob([text])) });
  link.click();
  URL.revokeObjectURL(link.href);
}

/** Send a dialog's form with `action`, and show in the dialog why it failed. */
export function onSubmit(dialog, action) {
  const [form, alert] = ["form", "[role=alert]"].map((selector) => dialog.querySelector(selector));
  dialog.addEventListener("close", () => write(alert, ""));
  form.onsubmit = async (event) => {
    event.preventDefault();
    try {
      write(alert, await action(form));
    } catch (error) {
      write(alert, error.status ? error.message : "The service cannot be reached.");
    }
  };
}
