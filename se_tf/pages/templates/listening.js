"use strict";
const get = (id) => document.getElementById(id);
const content = JSON.parse(get("content").textContent);
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
// Each sitting is stored under a key of its own that starts so, and is never removed.
const prefix = `se_tf-listening-${content.test}`;
const unstored = new Map(); // A browser may forbid storage; the test then works until it is closed.
let key = null;
let state = null;
let playing = null;

function sittings() {
  let stored = [];
  try {
    stored = Object.entries(localStorage).filter(([name]) => name.startsWith(prefix));
  } catch {}
  const parsed = [...stored, ...unstored].map(([name, text]) => [name, JSON.parse(text)]);
  return new Map(parsed.filter(([, sitting]) => sitting).sort());
}

function store(name, sitting) {
  try {
    localStorage.setItem(name, JSON.stringify(sitting));
    unstored.delete(name);
  } catch {
    unstored.set(name, JSON.stringify(sitting));
    [get("fragile").hidden, get("resumes").hidden] = [false, true];
    onbeforeunload = (event) => state && event.preventDefault();
  }
}

// Another tab may have gone on with this sitting, so a change is made to what is stored.
function change(edit) {
  const { position } = state;
  state = sittings().get(key) ?? state;
  if (state.position !== position) return show();
  edit();
  store(key, state);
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
  if (playing?.slider) playing.slider.disabled = true;
  playing = null;
}

// Switching keeps the place in the utterance, so that one passage can be compared.
function play(button, url, slider) {
  const time = playing?.audio.currentTime ?? 0;
  stop();
  const audio = Object.assign(new Audio(url), { loop: true, currentTime: time });
  playing = { audio, button, slider };
  button.setAttribute("aria-pressed", "true");
  const onPlaying = () => slider && playing?.audio === audio && (slider.disabled = false);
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
  const rating = state.ratings[name];
  const button = make("button", { textContent: `Play ${letter}` });
  const slider = make("input", { type: "range", value: rating ?? 0, disabled: true });
  const output = make("output", { textContent: rating ?? "–" });
  slider.setAttribute("aria-label", `Rating of ${letter}`);
  button.onclick = () => play(button, url, slider);
  const rate = () => {
    change(() => {
      output.textContent = state.ratings[name] = slider.valueAsNumber;
      delete state.savedAs;
    });
    if (slider.isConnected) updateNext();
  };
  // A touch moves the slider at once, though it may turn out to be the start of a scroll.
  let isTouched = false;
  slider.onpointerdown = (event) => (isTouched = event.pointerType !== "mouse");
  slider.onpointerup = () => {
    if (isTouched && !slider.disabled) rate();
    isTouched = false;
  };
  slider.onpointercancel = () => {
    isTouched = false;
    [slider.value, output.textContent] = [state.ratings[name] ?? 0, state.ratings[name] ?? "–"];
  };
  slider.oninput = () => (isTouched ? (output.textContent = slider.value) : rate());
  slider.onclick = rate; // A slider that is already where it should be sends no input event.
  slider.onkeyup = (event) => /^(Home|End|Page|Arrow)/.test(event.key) && rate();
  const row = make("div", { className: "version" });
  row.append(button, slider, output);
  return row;
}

function resumeButton([name, { listener, position, order, savedAs }]) {
  const done = savedAs ? "finished and saved" : "finished, not saved yet";
  const where = position < order.length ? `trial ${position + 1} of ${order.length}` : done;
  const button = make("button", { type: "button", textContent: `Go on as ${listener} (${where})` });
  button.onclick = () => enter(name);
  return button;
}

function enter(name) {
  [key, state] = [name, sittings().get(name) ?? null];
  show();
  focus();
}

function focus() {
  get(state === null ? "listener" : get("trial").hidden ? "save" : "position").focus();
}

function show() {
  stop();
  get("sittings").replaceChildren(...[...sittings()].map(resumeButton));
  get("who").hidden = state === null;
  get("name").textContent = state?.listener;
  const place = state?.order[state.position];
  get("welcome").hidden = state !== null;
  get("trial").hidden = !place;
  get("end").hidden = state === null || Boolean(place);
  get("saved").textContent = state?.savedAs
    ? `The ratings of ${state.listener} were saved among your downloads, as ${state.savedAs}.`
    : "";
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
  const listener = get("listener").value.trim();
  get("listener").value = "";
  const folded = (text) => text.normalize().toLowerCase().replace(/\s+/g, " ");
  const earlier = [...sittings()].find(([, sitting]) => folded(sitting.listener) === folded(listener));
  if (earlier) return enter(earlier[0]);
  const order = content.trials.map(({ versions }, trial) => ({
    trial,
    names: shuffled(Object.keys(versions)),
  }));
  const sitting = crypto.getRandomValues(new Uint32Array(2)).join("");
  const name = `${prefix}-${sitting}`;
  store(name, { listener, sitting, order: shuffled(order), position: 0, ratings: {} });
  enter(name);
};

function move(step) {
  change(() => (state.position += step));
  show();
  focus();
}
get("next").onclick = () => move(1);
get("back").onclick = get("review").onclick = () => move(-1);
get("stop").onclick = stop;

get("save").onclick = () => {
  const { position, savedAs, ...sheet } = sittings().get(key) ?? state;
  const { format_version, test } = content;
  const text = JSON.stringify({ format_version, test, saved: new Date().toISOString(), ...sheet });
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  link.download = `ratings-${state.listener.replace(/[^\p{L}\p{N}]+/gu, "_")}-${state.sitting}.json`;
  link.click();
  change(() => (state.savedAs = link.download));
  show();
};

// The second click of a double click would hit whatever the first one has put in its place.
addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.matches("button")) {
    event.preventDefault();
    event.stopPropagation();
  }
}, true);

get("again").onclick = () => enter(null);
onstorage = (event) => (event.key === key || key === null) && enter(key);

store(`${prefix}-trial`, null); // Finds out now whether anything can be stored.
show();
