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
  let pressed = null;

  // Not `node.id`: a form gives its field of that name instead.
  const idOf = (node) => node.getAttribute?.("id");

  // Changes only what differs, so that focus, a half-made choice and an open list all survive.
  const mend = (old, fresh) => {
    const wanted = [...fresh.childNodes];
    const ids = new Set(wanted.map(idOf));
    for (const node of [...old.children]) if (idOf(node) && !ids.has(idOf(node))) node.remove();
    const byId = new Map([...old.children].map((node) => [idOf(node), node]));
    let next = old.firstChild;
    for (const node of wanted) {
      while (idOf(node) && next && !idOf(next)) {
        next = next.nextSibling;
        (next?.previousSibling ?? old.lastChild).remove();
      }
      const match = idOf(node) ? byId.get(idOf(node)) : next;
      if (match?.nodeName !== node.nodeName || idOf(match) !== idOf(node)) {
        old.insertBefore(node, next);
        continue;
      }
      if (match === next) next = next.nextSibling;
      else old.insertBefore(match, next);
      if (node.hasAttribute?.("data-kept") || match.isEqualNode(node)) continue;
      if (!match.attributes) {
        match.data = node.data;
        continue;
      }
      for (const name of match.getAttributeNames()) {
        if (name !== "open" && !node.hasAttribute(name)) match.removeAttribute(name);
      }
      for (const { name, value } of node.attributes) {
        if (match.getAttribute(name) === value) continue;
        match.setAttribute(name, value);
        if (name === "value" && match !== document.activeElement) match.value = value;
      }
      mend(match, node);
    }
    while (next?.nextSibling) next.nextSibling.remove();
    next?.remove();
  };

  // A control that has moved gets the focus back. One that has gone passes it on only if it was just pressed,
  // because otherwise the user's next key would press a button that they never chose.
  const keepingFocus = (change) => {
    const focused = document.activeElement;
    const [form, heir] = [focused.form, focused.closest("[data-then-focus]")?.dataset.thenFocus];
    change();
    if (document.activeElement === focused) return;
    if (focused.isConnected) focused.focus({ preventScroll: true });
    else if (form === pressed) document.getElementById(heir)?.querySelector("button").focus({ preventScroll: true });
    else if (focused.name === "note" && focused.value) {
      tell(`The alert changed before this note was sent: ${focused.value}`, false);
    }
  };

  const doubt = () => {
    document.body.classList.add("doubted");
    document.title = "No connection · edgeasd";
    leading.querySelector("[data-since]")?.removeAttribute("data-since");
    asked.delete(leading);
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
      // Given `since`, the server leaves out the cards that have not changed.
      const since = part.querySelector("[data-since]")?.dataset.since;
      const address = part.dataset.live + (since ? `&since=${since}` : "");
      const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) });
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
    keepingFocus(() => mend(part, fresh.content));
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
    }, 1000 * (part.dataset.everyS ?? part.firstElementChild.dataset.everyS));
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

  // Another period, day, page or search is shown in place, so that the page does not scroll.
  const swap = (control, query) => {
    const part = control.closest("[data-live]");
    part.dataset.live = `${part.dataset.live.split("?")[0]}?${query}`;
    part.querySelector("[data-since]")?.removeAttribute("data-since");
    history.replaceState(null, "", `?${query}`);
    refresh(part);
  };
  document.addEventListener("input", ({ target }) => {
    const form = target.closest("form[data-swap]");
    if (form?.checkValidity()) swap(form, new URLSearchParams(new FormData(form)));
  });

  // The second half of a double click would press whatever the first had moved or uncovered under the pointer.
  let firstOnButton = false;
  for (const type of ["mousedown", "click"]) {
    addEventListener(type, (event) => {
      const onButton = Boolean(event.target.closest?.("[data-command] button, dialog button"));
      if (event.detail === 1) firstOnButton = onButton;
      if (event.detail < 2 || !(onButton || firstOnButton)) return;
      event.preventDefault();
      event.stopPropagation();
    }, true);
  }
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[data-swap]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    swap(link, link.search.slice(1));
  });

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
    if (form.matches("[data-command], [data-swap]")) event.preventDefault();
    if (!form.matches("[data-command]")) return;
    // Read before the question is asked, so that the command is the one that the question described.
    const [address, body] = [form.action, new URLSearchParams(new FormData(form))];
    if (form.dataset.question && !(await confirmed(form))) return;
    pressed = form;
    let failure = "The dashboard did not answer, so the command was not sent.";
    try {
      // The dashboard refuses a command that arrives long after this reading of its clock.
      const clock = await fetch("/clock", { signal: AbortSignal.timeout(PATIENCE_MS) });
      if (clock.status === 401) return void (location.search = "sign-in");
      const headers = { "Pressed-At": await clock.text() };
      failure = "The dashboard did not confirm the command. This page shows whether it was carried out.";
      const response = await fetch(address, { method: "POST", headers, body, signal: AbortSignal.timeout(5 * PATIENCE_MS) });
      if (response.status === 401) return void (location.search = "sign-in");
      const { message, go } = await response.json();
      if (go) return void location.assign(go);
      tell(message, response.ok);
    } catch {
      tell(failure, false);
    }
    parts.forEach(refresh);
  });
}
