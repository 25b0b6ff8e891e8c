// Numbers and sentences as the page writes them.

const formatter = (options) => new Intl.NumberFormat("en", options).format;

export const whole = formatter({ maximumFractionDigits: 0 });
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = formatter({ maximumSignificantDigits: 2 });
export const counted = (count, noun) => `${whole(count)} ${noun}${Number(count) === 1 ? "" : "s"}`;

/** A score stays text, as a number would lose digits past 2^53. */
export const score = (text) => text.replace(/\d+/, (digits) => whole(BigInt(digits)));
export const scores = (place) => [place.score_text ?? place.score, ...place.subscores ?? []].map(score);

export const bytes = (count) => (count < 1e9 ? `${whole(count / 1e6)} MB` : `${(count / 1e9).toFixed(1)} GB`);
export const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}${/[.?]$/.test(text) ? "" : "."}`;

// No time is written without its zone.
export const time = (date) => date.toLocaleTimeString("en-GB", { timeZoneName: "short" });

/** A time in ISO 8601 stays in the zone that it came in. `zone` is that zone's name. */
export function moment(iso, zone = "UTC") {
  const [, day, clock, offset = ""] = iso.match(/^(.+)T([\d:]+)[.\d]*(?:Z|(.+))$/);
  return `${day} ${clock.replace(/:00$/, "")} ${zone === "UTC" ? `UTC${offset}` : `${zone} (UTC${offset})`}`;
}
