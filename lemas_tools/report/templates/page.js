"use strict";

const queryAll = (selector, root = document) => [...root.querySelectorAll(selector)];

function showRanking(tab) {
  const order = tab.dataset.cards.split(" ");
  for (const other of queryAll(".tabs button")) other.setAttribute("aria-pressed", other === tab);
  for (const card of queryAll(".card")) {
    card.hidden = !order.includes(card.id);
    if (card.hidden) queryAll("audio", card).forEach((audio) => audio.pause());
  }
  order.forEach((id, index) => {
    const card = document.getElementById(id);
    card.parentNode.append(card);
    card.querySelector(".rank").textContent = index + 1;
    for (const chip of queryAll("[data-measure]", card)) {
      chip.classList.toggle("chosen", chip.dataset.measure === tab.dataset.measure);
    }
  });
}

function followAudio(card) {
  const audio = card.querySelector("audio.output");
  const timeline = card.querySelector(".timeline");
  if (!audio) return;
  const view = timeline.parentNode;
  const playhead = timeline.querySelector(".playhead");
  const seconds = Number(timeline.dataset.seconds);
  const words = queryAll(".transcript [data-start]", card);

  function draw() {
    const fraction = Math.min(1, audio.currentTime / seconds);
    playhead.style.left = `${100 * fraction}%`;
    for (const word of words) {
      word.classList.toggle("now", word.dataset.start <= fraction && fraction < word.dataset.end);
    }
    const x = fraction * timeline.clientWidth - view.scrollLeft;
    if (x < 0 || x > view.clientWidth) view.scrollLeft += x - 0.1 * view.clientWidth;
  }
  function animate() {
    draw();
    if (!audio.paused) requestAnimationFrame(animate);
  }
  function playFrom(fraction) {
    audio.currentTime = fraction * seconds;
    audio.play();
  }

  audio.addEventListener("play", animate);
  audio.addEventListener("seeking", draw);
  timeline.addEventListener("click", (event) => {
    const box = timeline.getBoundingClientRect();
    playFrom((event.clientX - box.left) / box.width);
  });
  for (const word of words) word.addEventListener("click", () => playFrom(word.dataset.start));
}

queryAll(".card").forEach(followAudio);
for (const tab of queryAll(".tabs button")) tab.addEventListener("click", () => showRanking(tab));
queryAll(".tabs button").slice(0, 1).forEach(showRanking);
document.addEventListener(
  "play",
  (event) => queryAll("audio").forEach((audio) => audio === event.target || audio.pause()),
  true,
);
