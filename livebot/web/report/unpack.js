// Reverses packing.py.

function inflate(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

export function unpackJson(text) {
  return inflate(text).json();
}

export async function unpackColumn({ decimals, data }) {
  const planes = new Uint8Array(await inflate(data).arrayBuffer());
  const count = planes.length / 8;
  const values = new Float64Array(count);
  const bytes = new Uint8Array(values.buffer);
  for (let plane = 0; plane < 8; plane++) {
    for (let row = 0; row < count; row++) bytes[row * 8 + plane] = planes[plane * count + row];
  }
  const scale = 10 ** decimals;
  for (let row = 0, total = 0; row < count; row++) values[row] = (total += values[row]) / scale;
  return values;
}

export async function unpackColumns(columns) {
  const entries = Object.entries(columns).map(async ([name, column]) => [name, await unpackColumn(column)]);
  return Object.fromEntries(await Promise.all(entries));
}
