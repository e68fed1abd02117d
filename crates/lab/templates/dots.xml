{% from "figure.xml" import frame, labels_width %}
{% set left, bottom = labels_width(rows)|int, 36 + 22 * rows|length %}
{% macro x(share) %}{{ (left + 440 * (share - least) / (1 - least))|round(1) }}{% endmacro %}
{% call frame(title, left + 530, bottom + 26) %}
{% for step in range(5) %}
{% set share = least + (1 - least) * step / 4 %}
<line x1="{{ x(share) }}" x2="{{ x(share) }}" y1="34" y2="{{ bottom }}" stroke="{{ "#5a6574" if share == 0 else "#dde2e9" }}"/>
<text x="{{ x(share) }}" y="{{ bottom + 16 }}" text-anchor="middle">{{ (100 * share)|int }}%</text>
{% endfor %}
{% for row in rows %}
{% set y = 25 + 22 * loop.index %}
<text x="{{ left - 10 }}" y="{{ y + 4 }}" text-anchor="end">{{ row.label|printable }}</text>
<line x1="{{ x(row.interval[0]) }}" x2="{{ x(row.interval[1]) }}" y1="{{ y }}" y2="{{ y }}" stroke="#1f5fbf" stroke-width="2"/>
<circle cx="{{ x(row.value) }}" cy="{{ y }}" r="4" fill="#1f5fbf"/>
<text x="{{ left + 510 }}" y="{{ y + 4 }}" text-anchor="end">{{ row.value|percent }}</text>
{% endfor %}
{% endcall %}
