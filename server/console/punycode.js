// Decodes Punycode (RFC 3492). Browsers encode names, but give scripts no way back.

const DIGITS = "abcdefghijklmnopqrstuvwxyz0123456789";
const BASE = 36;
const T_MIN = 1;
const T_MAX = 26;
const SKEW = 38;
const DAMP = 700;
const LAST_CODE_POINT = 0x10ffff;

/**
 * @param {number} delta
 * @param {number} count
 * @param {boolean} first
 */
function adapt(delta, count, first) {
  delta = Math.floor(delta / (first ? DAMP : 2));
  delta += Math.floor(delta / count);
  let k = 0;
  for (; delta > ((BASE - T_MIN) * T_MAX) / 2; k += BASE) delta = Math.floor(delta / (BASE - T_MIN));
  return k + Math.floor(((BASE - T_MIN + 1) * delta) / (delta + SKEW));
}

/**
 * @param {string} encoded A label in lower case, without its `xn--`.
 * @returns {string | null} Null if it is malformed.
 */
export function decodePunycode(encoded) {
  const hyphen = encoded.lastIndexOf("-");
  const output = [...encoded.slice(0, Math.max(hyphen, 0))];
  let point = 128;
  let bias = 72;
  let index = 0;
  for (let at = hyphen + 1; at < encoded.length;) {
    const before = index;
    for (let weight = 1, k = BASE; ; k += BASE) {
      const digit = at < encoded.length ? DIGITS.indexOf(encoded[at++]) : -1;
      if (digit < 0) return null;
      index += digit * weight;
      const threshold = Math.min(Math.max(k - bias, T_MIN), T_MAX);
      if (digit < threshold) break;
      weight *= BASE - threshold;
    }
    const count = output.length + 1;
    point += Math.floor(index / count);
    if (!(point <= LAST_CODE_POINT)) return null;
    bias = adapt(index - before, count, before === 0);
    index %= count;
    output.splice(index++, 0, String.fromCodePoint(point));
  }
  return output.join("");
}
