"use strict";
const get = (id) => document.getElementById(id);
const content = JSON.parse(get("content").textContent);
const storageKey = `se_tf-listening-${content.test}`;
let state = null;
let playing = null;

// A browser may forbid storage; the test then works until the page is closed.
try { state = JSON.parse(localStorage.getItem(storageKey)); } catch {}
function store() {
  try { localStorage.setItem(storageKey, JSON.stringify(state)); } catch {}
}

function shuffled(items) {
  const result = [...items];
  for (let last = result.length - 1; last > 0; last--) {
    const other = Math.floor(Math.random() * (last + 1));
    [result[last], result[other]] = [result[other], result[last]];
  }
  return result;
}

function stop() {
  playing?.audio.pause();
  playing?.button.setAttribute("aria-pressed", "false");
  playing = null;
}

// Switching keeps the place in the utterance, so that one passage can be compared.
function play(button, url, onPlaying = () => {}) {
  const time = playing?.audio.currentTime ?? 0;
  stop();
  const audio = Object.assign(new Audio(url), { loop: true, currentTime: time });
  playing = { audio, button };
  button.setAttribute("aria-pressed", "true");
  audio.play().then(onPlaying, (error) => {
    if (error.name !== "AbortError") get("hint").textContent = `Cannot play: ${error.message}`;
  });
}

function updateNext() {
  const left = state.order[state.position].names.filter((name) => !(name in state.ratings)).length;
  get("next").disabled = left > 0;
  get("hint").textContent = left ? `Play and rate ${left} more.` : "";
}

function versionRow(name, url, letter) {
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const rating = state.ratings[name];
  const button = make("button", { textContent: `Play ${letter}` });
  const slider = make("input", { type: "range", value: rating ?? 0, disabled: rating === undefined });
  const output = make("output", { textContent: rating ?? "–" });
  slider.setAttribute("aria-label", `Rating of ${letter}`);
  button.onclick = () => play(button, url, () => (slider.disabled = false));
  // A click on a slider that is already where it should be sends no input event.
  slider.oninput = slider.onclick = () => {
    output.textContent = state.ratings[name] = slider.valueAsNumber;
    store();
    updateNext();
  };
  const row = make("div", { className: "version" });
  row.append(button, slider, output);
  return row;
}

function show() {
  stop();
  store();
  const place = state?.order[state.position];
  get("welcome").hidden = state !== null;
  get("trial").hidden = !place;
  get("end").hidden = state === null || Boolean(place);
  if (!place) return;
  const { reference, versions } = content.trials[place.trial];
  get("position").textContent = `Trial ${state.position + 1} of ${state.order.length}`;
  get("reference").onclick = () => play(get("reference"), reference);
  get("versions").replaceChildren(
    ...place.names.map((name, n) => versionRow(name, versions[name], String.fromCharCode(65 + n))),
  );
  get("back").disabled = state.position === 0;
  updateNext();
}

get("welcome").onsubmit = (event) => {
  event.preventDefault();
  const order = content.trials.map(({ versions }, trial) => ({
    trial,
    names: shuffled(Object.keys(versions)),
  }));
  state = {
    listener: get("listener").value.trim(),
    sitting: crypto.getRandomValues(new Uint32Array(2)).join(""),
    order: shuffled(order),
    position: 0,
    ratings: {},
  };
  show();
};

function move(step) {
  state.position += step;
  get("again").disabled = true; // Until these ratings are saved.
  show();
}
get("next").onclick = () => move(1);
get("back").onclick = get("review").onclick = () => move(-1);
get("stop").onclick = stop;

get("save").onclick = () => {
  const { position, ...sheet } = state;
  const { format_version, test } = content;
  const text = JSON.stringify({ format_version, test, saved: new Date().toISOString(), ...sheet });
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  link.download = `ratings-${state.sitting}.json`;
  link.click();
  get("again").disabled = false;
};

get("again").onclick = () => {
  state = null;
  get("listener").value = "";
  show();
};

show();
