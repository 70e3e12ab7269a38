import { decode, wav } from "./sound.js";

const [file, status, running, progress, stop, result, title, player, side, save] = [
  "file", "status", "running", "progress", "stop", "result", "title", "player", "side", "save",
].map((id) => document.getElementById(id));
const worker = new Worker("denoise.js", { type: "module" });
const UNREADY = "The page did not load fully. Reload it, or tell whoever gave you its address.";
let urls = {};
let rateHz = null;
let job = 0; // The number of the only job whose result is still wanted.

function say(text, failed = false) {
  status.textContent = text;
  status.className = failed ? "failed" : "";
}

function endJob() {
  worker.postMessage({ job: ++job });
  running.hidden = true;
}

function enhanced(noisy) {
  worker.postMessage({ job, noisy }, noisy.map((samples) => samples.buffer));
  return new Promise((resolve, reject) => {
    worker.onmessage = ({ data }) => {
      if (data.job !== job) return;
      if ("share" in data) progress.value = data.share;
      else if (data.channels) resolve(data.channels);
      else reject(new Error(`the browser could not finish (${data.error}). Try a shorter part.`));
    };
  });
}

function showResult(name, before, after) {
  Object.values(urls).forEach(URL.revokeObjectURL);
  urls = { before: URL.createObjectURL(before), after: URL.createObjectURL(after) };
  player.src = save.href = urls.after;
  save.download = `${name.replace(/\.[^.]*$/, "")}_clean.wav`;
  side.querySelector("[value=after]").checked = true;
  [title.textContent, result.hidden] = [name, false];
}

// The last result stays until there is a new one.
async function clean(chosen) {
  endJob();
  const number = job;
  progress.removeAttribute("value");
  running.hidden = false;
  say(`Cleaning ${chosen.name}.`);
  try {
    const { channels, silenced } = await decode(chosen, rateHz);
    if (number !== job) return;
    const before = wav(channels, rateHz);
    showResult(chosen.name, before, wav(await enhanced(channels), rateHz));
    const mended = silenced ? ` ${silenced} damaged sample(s) were silenced.` : "";
    say(`Cleaned ${chosen.name}.${mended} Switch between the two versions while it plays.`);
  } catch (error) {
    if (number !== job) return;
    say(`${chosen.name}: ${error.message}`, true);
  }
  running.hidden = true;
}

file.onchange = () => {
  const [chosen] = file.files;
  file.value = ""; // Or the same file, changed since, could not be chosen again.
  if (chosen) clean(chosen);
};

ondragover = (event) => event.preventDefault();
ondrop = (event) => {
  event.preventDefault();
  const { files } = event.dataTransfer;
  if (files.length > 1) say("Drop one recording at a time.", true);
  else if (files.length && rateHz) clean(files[0]);
};

stop.onclick = () => {
  endJob();
  say("Stopped.");
  file.focus();
};

side.onchange = ({ target }) => {
  const { currentTime, paused } = player;
  player.src = urls[target.value];
  player.currentTime = currentTime;
  if (!paused) player.play().catch(() => {}); // A second switch may come before it starts.
};

worker.onerror = () => say(UNREADY, true);
worker.onmessage = ({ data }) => {
  if (data.error) return say(`${UNREADY} The cause: ${data.error}`, true);
  [rateHz, file.disabled] = [data.rateHz, false];
  say("Ready.");
};
