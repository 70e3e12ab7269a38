// Reads a file's sound, and writes WAV. An error's message is for the person who chose the file.
const MAX_MINUTES = 30; // The browser decodes a file whole, into memory.
const MAX_MAGNITUDE = 65536; // Some programs store floats on the scale of 16-bit integers.

// Without decoding it. A WebM that a browser recorded states no length until its end is sought.
function secondsOf(chosen) {
  const probe = new Audio(URL.createObjectURL(chosen));
  return new Promise((resolve) => {
    const finish = () => resolve(Number.isFinite(probe.duration) ? probe.duration : 0);
    probe.onerror = probe.onseeked = finish;
    probe.onloadedmetadata = () => (probe.duration === Infinity ? (probe.currentTime = 1e9) : finish());
    setTimeout(finish, 10000);
  }).finally(() => URL.revokeObjectURL(probe.src));
}

function checkLength(seconds) {
  if (seconds > 60 * MAX_MINUTES) {
    throw new Error(`it is longer than ${MAX_MINUTES} minutes. Split it into shorter parts.`);
  }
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

// Returns the channels, and how many samples were no sound and have been silenced.
export async function decode(chosen, rateHz) {
  const again = "Open it in an audio editor, export it again, and choose the new file.";
  checkLength(await secondsOf(chosen));
  if (await outgrewItsHeader(chosen)) {
    throw new Error(`it was not closed properly, so only a part can be read here. ${again}`);
  }
  const content = await chosen.arrayBuffer().catch(() => {
    throw new Error("it cannot be read. Check that it is a file and still there, and choose it again.");
  });
  const sound = await new OfflineAudioContext(1, 1, rateHz).decodeAudioData(content).catch(() => {
    throw new Error(`this browser finds no sound in it. It may be damaged, or of a rare kind. ${again}`);
  });
  checkLength(sound.duration);
  const channels = Array.from({ length: sound.numberOfChannels }, (_, n) => sound.getChannelData(n));
  let silenced = 0;
  for (const samples of channels) {
    for (let at = 0; at < samples.length; at++) {
      if (!(Math.abs(samples[at]) <= MAX_MAGNITUDE)) [samples[at], silenced] = [0, silenced + 1];
    }
  }
  if (silenced > sound.length / 100) throw new Error(`much of its sound is damaged. ${again}`);
  return { channels, silenced };
}

function peakOf(channels) {
  return Math.max(...channels.map((x) => x.reduce((peak, v) => Math.max(peak, Math.abs(v)), 0)));
}

// 16-bit PCM. Sound that would clip is turned down as a whole.
export function wav(channels, rateHz) {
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
  return new Blob([...header, samples], { type: "audio/wav" });
}
