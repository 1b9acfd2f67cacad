// Numbers: how they are written, and some sums and searches.
/* exported size, exact, count, countOf, percent, sum, clamp, runningSums, lastAtMost, highestBetween */

function size(bytes) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB', 'EiB'];
  let unit = 0;
  let value = bytes;
  for (; Math.abs(value) >= 1023.5; unit++) value /= 1024;
  let decimals = 2;
  if (Math.abs(value) >= 9.995) decimals = 1;
  if (Math.abs(value) >= 99.95 || unit === 0) decimals = 0;
  return `${value.toFixed(decimals)} ${units[unit]}`;
}

function count(number) {
  return number.toLocaleString('en-US');
}

function countOf(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? '' : 's'}`;
}

function exact(bytes) {
  return Math.abs(bytes) < 1024 ? size(bytes) : `${size(bytes)} (${count(bytes)} bytes)`;
}

function percent(part, whole) {
  return `${(part / Math.max(whole, 1) * 100).toFixed(1)}%`;
}

function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}

function clamp(number, least, most) {
  return Math.min(Math.max(number, least), most);
}

function runningSums(differences) {
  let total = 0;
  return differences.map((difference) => (total += difference));
}

// The index of the last of these ascending numbers that is no more than `limit`; 0 if none is.
function lastAtMost(numbers, limit) {
  let [low, high] = [0, numbers.length - 1];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (numbers[middle] <= limit) low = middle;
    else high = middle - 1;
  }
  return low;
}

// The index of the first of the highest, with both ends included.
function highestBetween(numbers, first, last) {
  let highest = first;
  for (let i = first; i <= last; i++) {
    if (numbers[i] > numbers[highest]) highest = i;
  }
  return highest;
}
