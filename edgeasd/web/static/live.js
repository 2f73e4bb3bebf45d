// Keeps each [data-live] part of a page fresh, and sends the buttons' commands.
"use strict";
{
  const PATIENCE_MS = 8000;
  const parts = [...document.querySelectorAll("[data-live]")];
  // The first part holds the state, so it decides whether the page can be believed.
  const [leading, ...others] = parts;
  const firstTitle = document.title;
  const asked = new Map();
  let heardAt = Date.now();

  // Not `node.id`: a form gives its field of that name instead.
  const idOf = (node) => node.getAttribute?.("id");

  // Changes only what differs, so that focus, a half-made choice and an open list all survive.
  const mend = (old, fresh) => {
    const wanted = [...fresh.childNodes];
    const ids = new Set(wanted.map(idOf));
    for (const node of [...old.children]) if (idOf(node) && !ids.has(idOf(node))) node.remove();
    wanted.forEach((node, index) => {
      const rest = [...old.childNodes].slice(index);
      const at = idOf(node) ? rest.findIndex((each) => idOf(each) === idOf(node)) : 0;
      const match = rest[at];
      if (match?.nodeName !== node.nodeName || idOf(match) !== idOf(node)) return old.insertBefore(node, rest[0] ?? null);
      for (const passed of rest.slice(0, at)) passed.remove();
      if (match.isEqualNode(node)) return;
      if (!match.attributes) return void (match.data = node.data);
      for (const name of match.getAttributeNames()) {
        if (name !== "open" && !node.hasAttribute(name)) match.removeAttribute(name);
      }
      for (const { name, value } of node.attributes) {
        if (match.getAttribute(name) !== value) match.setAttribute(name, value);
      }
      mend(match, node);
    });
    while (old.childNodes.length > wanted.length) old.lastChild.remove();
  };

  const doubt = () => {
    document.body.classList.add("doubted");
    document.title = "No connection · edgeasd";
    for (const badge of document.querySelectorAll(".state .badge")) {
      badge.className = "badge unknown";
      badge.firstChild.textContent = "?";
      badge.lastChild.data = "Unknown";
    }
  };

  const refresh = async (part) => {
    const turn = Symbol();
    asked.set(part, turn);
    const fresh = document.createElement("template");
    let failed = false;
    try {
      const response = await fetch(part.dataset.live, { signal: AbortSignal.timeout(PATIENCE_MS) });
      if (response.status === 401) location.reload();
      failed = !response.ok;
      fresh.innerHTML = await response.text();
    } catch {
      failed = true;
    }
    if (asked.get(part) !== turn) return; // a later answer is on its way
    part.classList.toggle("stale", failed);
    if (part === leading) document.getElementById("lost").hidden = !failed;
    if (failed) return part === leading && doubt();

    const version = () => part.querySelector("[data-version]")?.dataset.version;
    const before = version();
    mend(part, fresh.content);
    if (part !== leading) return;
    heardAt = Date.now();
    const title = part.querySelector("[data-title]")?.dataset.title;
    document.title = title ? `${title} · edgeasd` : firstTitle;
    if (version() !== before || document.body.classList.contains("doubted")) others.forEach(refresh);
    document.body.classList.remove("doubted");
  };

  for (const part of parts) {
    const again = () => setTimeout(async () => {
      // A hidden tab still shows the state in its title.
      if (part === leading || !document.hidden) await refresh(part);
      again();
    }, 1000 * part.dataset.everyS);
    again();
  }

  // A phone that wakes, or the Back button, shows a page that may be hours old.
  const wake = () => {
    if (document.hidden || !leading || Date.now() - heardAt < PATIENCE_MS) return;
    doubt();
    refresh(leading);
  };
  document.addEventListener("visibilitychange", wake);
  addEventListener("pageshow", wake);

  const confirmed = (form) => new Promise((resolve) => {
    const dialog = document.getElementById("confirm");
    dialog.querySelector("h2").textContent = form.dataset.question;
    dialog.querySelector("p").textContent = form.dataset.consequence;
    dialog.querySelector(".primary").textContent = form.querySelector("button").textContent;
    dialog.returnValue = "";
    // The event comes late, so an earlier question's can arrive while this one is open.
    dialog.onclose = () => {
      if (!dialog.open) resolve(dialog.returnValue === "yes");
    };
    dialog.showModal();
  });

  let fading;
  const tell = (message, ok) => {
    const reply = Object.assign(document.getElementById("reply"), { textContent: message, className: ok ? "" : "refused" });
    clearTimeout(fading);
    fading = setTimeout(() => (reply.textContent = ""), ok ? 8000 : 20000);
  };

  document.addEventListener("submit", async (event) => {
    const form = event.target;
    if (!form.matches("[data-command]")) return;
    event.preventDefault();
    const [address, body] = [form.action, new URLSearchParams(new FormData(form))];
    if (form.dataset.question && !(await confirmed(form))) return;
    try {
      const response = await fetch(address, { method: "POST", body, signal: AbortSignal.timeout(3 * PATIENCE_MS) });
      tell((await response.json()).message, response.ok);
    } catch {
      tell("The dashboard did not answer, so the command may not have been carried out.", false);
    }
    parts.forEach(refresh);
  });
}
