// A worker that runs the causal export in model/. docs/export.md describes its inputs and outputs.
// It first posts {rateHz}. For each list of channels, it posts {share} and then {channels}.
import { linked } from "./link.js";

const PIECE_HOPS = 128;

async function load() {
  const ort = await import("./node_modules/onnxruntime-web/dist/ort.wasm.min.mjs").catch(() => {
    throw new Error("ONNX Runtime is missing. Run npm install in this page's folder.");
  });
  const response = await fetch("model/export.json");
  const about = response.ok ? await response.json() : {};
  if (!about.hop_samples) {
    throw new Error("The folder model holds no causal model. Write one there with se-tf export.");
  }
  ort.env.wasm.numThreads = 1;
  return { ort, about, session: await ort.InferenceSession.create("model/model.onnx") };
}

async function enhance({ ort, about, session }, samples, report) {
  const { hop_samples: hop, delay_samples: delay, state_size: size } = about;
  const row = (values) => new ort.Tensor("float32", values, [1, values.length]);
  const padded = new Float32Array(Math.ceil((samples.length + delay) / hop) * hop);
  padded.set(samples);
  let state = row(new Float32Array(size));
  for (let start = 0; start < padded.length; start += PIECE_HOPS * hop) {
    const noisy = row(padded.slice(start, start + PIECE_HOPS * hop));
    const outputs = await session.run({ noisy, state });
    padded.set(outputs.enhanced.data, start);
    state = outputs.next_state;
    report(start / padded.length);
  }
  return padded.subarray(delay, delay + samples.length);
}

const fail = (error) => postMessage({ error: error.message ?? String(error) });

load().then((model) => {
  onmessage = async ({ data: noisy }) => {
    try {
      let channels = [];
      for (const [number, samples] of noisy.entries()) {
        const report = (share) => postMessage({ share: (number + share) / noisy.length });
        channels.push(await enhance(model, samples, report));
      }
      if (noisy.length === 2) channels = linked(noisy, channels, model.about.sample_rate_hz);
      postMessage({ channels }, channels.map((samples) => samples.buffer));
    } catch (error) {
      fail(error);
    }
  };
  postMessage({ rateHz: model.about.sample_rate_hz });
}, fail);
