{% from "figure.xml" import colours, frame, labels_width %}
{% set left, bottom = labels_width(rows)|int, 36 + 24 * rows|length %}
{% call frame(title, left + 500, bottom + 12 + 18 * ((parts|length + 2) // 3)) %}
{% for row in rows %}
{% set y, unit = 12 + 24 * loop.index, 480 / (row.counts|sum) %}
<text x="{{ left - 10 }}" y="{{ y + 13 }}" text-anchor="end">{{ row.label|printable }}</text>
{% for count in row.counts %}
{% set x = left + unit * (row.counts[:loop.index0]|sum) %}
{% if count %}
<rect x="{{ x|round(1) }}" y="{{ y }}" width="{{ (unit * count)|round(1) }}" height="18" fill="{{ colours[loop.index0] }}"><title>{{ parts[loop.index0] }}: {{ count }}</title></rect>
{% endif %}
{% if unit * count > 22 %}
<text x="{{ (x + unit * count / 2)|round(1) }}" y="{{ y + 13 }}" text-anchor="middle" fill="{{ "#1c2430" if loop.index in [2, 9] else "#fff" }}">{{ count }}</text>
{% endif %}
{% endfor %}
{% endfor %}
{% for part in parts %}
{% set x, y = left + 160 * (loop.index0 % 3), bottom + 4 + 18 * (loop.index0 // 3) %}
<rect x="{{ x }}" y="{{ y }}" width="11" height="11" fill="{{ colours[loop.index0] }}"/><text x="{{ x + 16 }}" y="{{ y + 10 }}">{{ part }}</text>
{% endfor %}
{% endcall %}
