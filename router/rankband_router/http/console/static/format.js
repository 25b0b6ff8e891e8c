// Numbers and sentences as the page writes them.

const formatter = (options) => new Intl.NumberFormat("en", options).format;

export const whole = formatter({ maximumFractionDigits: 0 });
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = formatter({ maximumSignificantDigits: 2 });
export const counted = (count, noun) => `${whole(count)} ${noun}${Number(count) === 1 ? "" : "s"}`;

/** A score stays text, as a number would lose digits past 2^53. */
export const score = (text) => text.replace(/\d+/, (digits) => whole(BigInt(digits)));

export const bytes = (count) => (count < 1e9 ? `${whole(count / 1e6)} MB` : `${(count / 1e9).toFixed(1)} GB`);
export const time = (date) => date.toLocaleTimeString("en-GB");
