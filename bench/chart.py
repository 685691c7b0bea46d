"""Draws latency against size, on logarithmic axes, as SVG."""

import math

from suites import size_name

WIDTH, HEIGHT, LEFT, TOP, RIGHT, BOTTOM = 720, 420, 70, 40, 20, 45
COLOURS = ("#000000", "#0072b2", "#56b4e9", "#d55e00", "#e69f00")


def draw(title: str, curves: dict[str, dict[int, float]]) -> str:
    """Takes each MPI's microseconds by bytes. The first is drawn bold."""
    times = [time for curve in curves.values() for time in curve.values()]
    low, high = math.floor(math.log10(min(times))), math.ceil(math.log10(max(times)))
    powers = max(max(curve) for curve in curves.values()).bit_length() - 1

    def x(count: int) -> float:
        return round(LEFT + math.log2(count) / powers * (WIDTH - LEFT - RIGHT - 10), 1)

    def y(time: float) -> float:
        return round(TOP + (high - math.log10(time)) / (high - low) * (HEIGHT - TOP - BOTTOM), 1)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}"'
        ' font-family="sans-serif" font-size="12">',
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>',
        f'<text x="{LEFT}" y="22" font-size="15">{title}</text>',
    ]
    for time in (10.0**power for power in range(low, high + 1)):
        parts.append(f'<path d="M{LEFT} {y(time)}H{WIDTH - RIGHT}" stroke="#ddd"/>')
        parts.append(f'<text x="{LEFT - 6}" y="{y(time) + 4}" text-anchor="end">{time:g}</text>')
    for count in (1 << power for power in range(0, powers + 1, 2)):
        place = f'x="{x(count)}" y="{HEIGHT - 25}" text-anchor="middle"'
        parts.append(f'<text {place} font-size="10">{size_name(count)}</text>')
    for number, (name, curve) in enumerate(curves.items()):
        pen = f'fill="none" stroke="{COLOURS[number]}" stroke-width="{1.5 if number else 3}"'
        points = " ".join(f"{x(count)},{y(time)}" for count, time in curve.items())
        row = TOP + 18 * (number + 1)
        parts.append(f'<polyline points="{points}" {pen}/>')
        parts.append(f'<path d="M{LEFT + 15} {row}h25" {pen}/>')
        parts.append(f'<text x="{LEFT + 46}" y="{row + 4}">{name}</text>')
    return "\n".join([*parts, "</svg>\n"])
