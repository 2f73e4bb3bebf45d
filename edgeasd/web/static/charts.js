// What a chart does beyond being drawn: a readout under the pointer or the arrow keys, and a playhead.
// Pages are complete without it.
"use strict";
{
  const tip = Object.assign(document.createElement("div"), { className: "tip", hidden: true, role: "status" });
  const cursor = Object.assign(document.createElement("div"), { className: "cursor", hidden: true });
  document.body.append(tip, cursor);
  let chosen = -1;
  let shown;

  const hide = () => {
    tip.hidden = cursor.hidden = true;
    chosen = -1;
  };
  const readings = (plot) => JSON.parse(plot.dataset.readout);

  const show = (plot, index) => {
    const [place, text] = readings(plot)[index];
    const box = plot.getBoundingClientRect();
    const x = box.left + (box.width * place) / 100;
    [shown, chosen] = [plot, index];
    tip.textContent = text;
    tip.hidden = cursor.hidden = false;
    const left = place > 50 ? x - tip.offsetWidth - 10 : x + 10;
    const room = document.documentElement.clientWidth - tip.offsetWidth - 4;
    tip.style.left = `${scrollX + Math.max(4, Math.min(left, room))}px`;
    tip.style.top = cursor.style.top = `${scrollY + box.top}px`;
    cursor.style.left = `${scrollX + x}px`;
    cursor.style.height = `${box.height}px`;
  };

  const point = (event) => {
    const plot = event.target.closest?.("[data-readout]");
    if (!plot) return hide();
    const box = plot.getBoundingClientRect();
    const at = (100 * (event.clientX - box.left)) / box.width;
    const away = readings(plot).map(([place, , from, to]) => (from <= at && at <= to ? -1 : Math.abs(place - at)));
    show(plot, away.indexOf(Math.min(...away)));
  };
  document.addEventListener("pointermove", point);
  document.addEventListener("pointerdown", point);
  // A tap shows its reading first, and only then takes the focus from whatever had it.
  document.addEventListener("focusout", ({ target }) => target === shown && hide());

  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") hide();
    if (!event.target.matches("[data-readout]")) return;
    const last = readings(event.target).length - 1;
    const from = chosen < 0 ? last + 1 : chosen;
    const step = event.shiftKey ? 10 : 1;
    const to = { ArrowLeft: from - step, ArrowRight: from + step, Home: 0, End: last }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    show(event.target, Math.max(0, Math.min(to, last)));
  });

  // Media events do not bubble, so these listen on the way down.
  document.addEventListener("play", ({ target }) => {
    for (const other of document.querySelectorAll("audio")) if (other !== target) other.pause();
  }, true);
  document.addEventListener("timeupdate", ({ target }) => {
    const playhead = target.closest(".sound")?.querySelector(".playhead");
    if (!playhead) return;
    const place = `${(100 * target.currentTime) / target.duration || 0}%`;
    playhead.setAttribute("x1", place);
    playhead.setAttribute("x2", place);
  }, true);

  for (const player of document.querySelectorAll("audio.normal:not([src])")) {
    player.src = document.querySelector("audio.normal[src]").src;
  }
}
