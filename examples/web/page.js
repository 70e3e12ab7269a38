const MAX_MINUTES = 30; // The browser decodes a file whole, into memory.
const [file, status, progress, result, player, side, save] = [
  "file", "status", "progress", "result", "player", "side", "save",
].map((id) => document.getElementById(id));
const worker = new Worker("denoise.js", { type: "module" });
const urls = {};

function say(text, failed = false) {
  status.textContent = text;
  status.className = failed ? "failed" : "";
}

function answer() {
  return new Promise((resolve, reject) => {
    worker.onmessage = ({ data }) => {
      if ("share" in data) progress.value = data.share;
      else if (data.error) reject(new Error(data.error));
      else resolve(data);
    };
  });
}

// From the header, so that a file that is too long is refused before it is decoded.
function statedSeconds(chosen) {
  const probe = new Audio(URL.createObjectURL(chosen));
  return new Promise((resolve) => {
    probe.onloadedmetadata = probe.onerror = () => {
      URL.revokeObjectURL(probe.src);
      resolve(Number.isFinite(probe.duration) ? probe.duration : 0);
    };
  });
}

// A recorder that crashes leaves too small a size in the header, and browsers stop there.
async function outgrewItsHeader(chosen) {
  const head = await chosen.slice(0, 1 << 16).arrayBuffer();
  const name = (at) => String.fromCharCode(...new Uint8Array(head.slice(at, at + 4)));
  let at = 12;
  while (name(0) === "RIFF" && at + 8 <= head.byteLength) {
    const size = new DataView(head).getUint32(at + 4, true);
    const end = at + 8 + size + (size % 2);
    if (name(at) === "data") {
      return chosen.size > end + 512 && !/^[\w ]{3}/.test(await chosen.slice(end, end + 3).text());
    }
    at = end;
  }
  return false;
}

async function decode(chosen, rateHz) {
  if ((await statedSeconds(chosen)) > 60 * MAX_MINUTES) {
    throw new Error(`it is longer than ${MAX_MINUTES} minutes. Use se-tf enhance for it.`);
  }
  if (await outgrewItsHeader(chosen)) {
    throw new Error("its header states too short a length. se-tf enhance can read all of it.");
  }
  const context = new OfflineAudioContext(1, 1, rateHz);
  const sound = await context.decodeAudioData(await chosen.arrayBuffer()).catch(() => {
    throw new Error("this browser finds no sound in it. Try se-tf enhance, or a WAV file.");
  });
  return Array.from({ length: sound.numberOfChannels }, (_, n) => sound.getChannelData(n));
}

function peakOf(channels) {
  return Math.max(...channels.map((x) => x.reduce((peak, v) => Math.max(peak, Math.abs(v)), 0)));
}

// 16-bit PCM. Sound that would clip is turned down as a whole.
function wavUrl(channels, rateHz) {
  const count = channels.length;
  const scale = 32767 / Math.max(1, peakOf(channels));
  const samples = new Int16Array(count * channels[0].length);
  channels.forEach((x, n) => x.forEach((v, at) => (samples[at * count + n] = Math.round(v * scale))));
  const bytes = samples.byteLength;
  const header = [
    "RIFF", Uint32Array.of(36 + bytes), "WAVEfmt ", Uint32Array.of(16), Uint16Array.of(1, count),
    Uint32Array.of(rateHz, 2 * count * rateHz), Uint16Array.of(2 * count, 16),
    "data", Uint32Array.of(bytes),
  ];
  return URL.createObjectURL(new Blob([...header, samples], { type: "audio/wav" }));
}

async function clean(chosen, rateHz) {
  Object.values(urls).forEach(URL.revokeObjectURL);
  const noisy = await decode(chosen, rateHz);
  urls.before = wavUrl(noisy, rateHz);
  worker.postMessage(noisy, noisy.map((samples) => samples.buffer));
  urls.after = player.src = save.href = wavUrl((await answer()).channels, rateHz);
  save.download = `${chosen.name.replace(/\.[^.]*$/, "")}_clean.wav`;
  side.querySelector("[value=after]").checked = true;
}

side.onchange = ({ target }) => {
  const { currentTime, paused } = player;
  player.src = urls[target.value];
  player.currentTime = currentTime;
  if (!paused) player.play().catch(() => {}); // A second switch may come before it starts.
};

answer().then(
  ({ rateHz }) => {
    file.onchange = async () => {
      const [chosen] = file.files;
      if (!chosen) return;
      player.pause();
      progress.removeAttribute("value");
      [file.disabled, result.hidden, progress.hidden] = [true, true, false];
      say(`Cleaning ${chosen.name}.`);
      try {
        await clean(chosen, rateHz);
        result.hidden = false;
        say(`Cleaned ${chosen.name}. Switch between the two versions while it plays.`);
      } catch (error) {
        say(`${chosen.name}: ${error.message}`, true);
      }
      [file.disabled, progress.hidden] = [false, true];
    };
    file.disabled = false;
    say("Ready.");
  },
  (error) => say(error.message, true),
);
