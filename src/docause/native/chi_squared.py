"""G², Pearson's χ² and Fisher's z for batches of questions, and the logs of their p-values."""

import math

from docause.base.arrays import Floats, Integers
from docause.native.cholesky import extend, line_of, project
from docause.native.dialect import ahead
from docause.native.entries import Entry
from docause.native.kernel import routine

RIDGE = 1e-10
DETERMINED = 1e-8
"""A standardised variable with less variance left than this is a function of those given."""

SMALL_COUNTS = 2048
_FAR = 600.0
"""Beyond this half of a statistic, its exponential nears the end of what a float holds."""
_NEGLIGIBLE = 1e-14


@routine
def _entropy(small: Floats, count: int) -> float:
    return small[count] if count < SMALL_COUNTS else count * math.log(count)


@Entry
def fill_from_counts(
    counts: Integers,
    starts: Integers,
    sizes: Integers,
    questions: Integers,
    count: int,
    axes: int,
    pearson: int,
    small: Floats,
    margins: Integers,
    out: Floats,
) -> float:
    cells = 0.0
    for question in range(count):
        asked, own = ahead(questions, question * axes), ahead(out, 3 * question)
        first, second = min(asked[0], asked[1]), max(asked[0], asked[1])
        before = between = after = 1
        for axis in range(2, axes):
            before *= sizes[asked[axis]] if asked[axis] < first else 1
            between *= sizes[asked[axis]] if first < asked[axis] < second else 1
            after *= sizes[asked[axis]] if second < asked[axis] else 1
        height, width = sizes[first], sizes[second]
        down, table = between * width * after, ahead(counts, starts[question])
        if not question or starts[question] != starts[question - 1]:
            cells = 0.0
            for cell in range(before * height * down):
                cells += _entropy(small, table[cell])
        own[0] = 0.0 if pearson else 2 * cells
        for outer in range(before):
            for middle in range(between):
                corner = outer * height * down + middle * width * after
                for inner in range(corner, corner + after):
                    face = ahead(table, inner)
                    _add_face(face, height, width, down, after, pearson, small, margins, own)
        own[0] = max(own[0], 0.0) if own[1] else 0.0
    return 0.0


@routine
def _add_face(
    face: Integers,
    height: int,
    width: int,
    down: int,
    along: int,
    pearson: int,
    small: Floats,
    columns: Integers,
    out: Floats,
) -> None:
    """Add the statistic of one two-way table, whose cells lie `down` and `along` apart.

    G² lacks the terms of the cells themselves, which are the same for all questions about a table.
    """
    lines, total, seen_lines, seen_columns, half = ahead(columns, width), 0, 0, 0, 0.0
    for a in range(height):
        line = 0
        for b in range(width):
            count = face[a * down + b * along]
            line += count
            columns[b] = columns[b] + count if a else count
        lines[a] = line
        total += line
        seen_lines += line > 0
        half -= _entropy(small, line)
    if not total:
        return
    for b in range(width):
        seen_columns += columns[b] > 0
        half -= _entropy(small, columns[b])
    out[2] += total
    out[1] += (seen_lines - 1) * (seen_columns - 1)
    out[0] += -total if pearson else 2 * (half + _entropy(small, total))
    for a in range(height if pearson else 0):
        for b in range(width):
            seen = float(face[a * down + b * along])
            out[0] += seen * seen * total / max(lines[a] * float(columns[b]), 1.0)


@Entry
def fill_from_covariance(
    matrix: Floats,
    width: int,
    rows: int,
    questions: Integers,
    count: int,
    size: int,
    factor: Floats,
    out: Floats,
) -> float:
    """The variables are taken from the last one on, so that b and a follow those given."""
    for question in range(count if rows > size + 1 else 0):
        asked, own = ahead(questions, question * size), ahead(out, 3 * question)
        left = 0.0
        for i in range(size):
            row, line = ahead(matrix, asked[size - 1 - i] * width), line_of(factor, i)
            for j in range(i + 1):
                line[j] = row[asked[size - 1 - j]]
            if i < size - 1:
                left = extend(factor, i, RIDGE)
        line = line_of(factor, size - 1)
        rest = line[size - 1] - project(factor, size - 1, line) + line[size - 2] ** 2
        if min(left, rest) > DETERMINED:
            r = abs(line[size - 2]) / math.sqrt(rest + RIDGE)
            z = 0.5 * math.log((1 + r) / max(1 - r, RIDGE))
            own[0], own[1], own[2] = (rows - size - 1) * z * z, 1, rows
    return 0.0


@Entry
def fill_log_p_values(statistics: Floats, count: int, width: int, out: Floats) -> float:
    """The upper incomplete gamma function, by its series below the mean, and above it by its
    finite sum, which whole degrees of freedom allow (Abramowitz and Stegun 6.5.29 and 26.4)."""
    for question in range(count):
        half = max(statistics[question * width], 0.0) / 2
        shape = max(statistics[question * width + 1], 1.0) / 2
        if shape == 0.5 and half < _FAR:
            out[question] = math.log(math.erfc(math.sqrt(half)))
            continue
        front = (shape - 1) * math.log(half + 1e-300) - half - math.lgamma(shape)
        term = total = 1.0
        if half < shape:
            top = shape
            while term > _NEGLIGIBLE * total:
                top += 1
                term *= half / top
                total += term
            out[question] = math.log1p(-math.exp(front) * total * half / shape)
            continue
        while shape > (1 if half < _FAR else -3) and abs(term) > _NEGLIGIBLE * total:
            shape -= 1
            term *= shape / half
            total += term
        if shape == 0.5:  # the last term stands for the tail with one degree of freedom
            tail = math.sqrt(math.pi * half) * math.exp(half) * math.erfc(math.sqrt(half))
            total += term * (tail - 1 if half < _FAR else 0.0)
        out[question] = front + math.log(total)
    return 0.0
