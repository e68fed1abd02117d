{% from "figure.xml" import colours, frame, labels_width %}
{% macro x(share) %}{{ (60 + 300 * share)|round(1) }}{% endmacro %}
{% macro y(share) %}{{ (340 - 300 * share)|round(1) }}{% endmacro %}
{% call frame(title, 550 + labels_width(rows)|int, [385, 50 + 18 * rows|length]|max) %}
{% for share in [0, 0.25, 0.5, 0.75, 1] %}
<path d="M{{ x(share) }} 40V340M60 {{ y(share) }}H360" stroke="#dde2e9"/>
<text x="{{ x(share) }}" y="356" text-anchor="middle">{{ share }}</text><text x="52" y="{{ y(share - 0.013) }}" text-anchor="end">{{ share }}</text>
{% endfor %}
<path d="M60 340L360 40" stroke="#5a6574" stroke-dasharray="4"/>
<text x="210" y="375" text-anchor="middle">Confidence</text><text transform="translate(16 190) rotate(-90)" text-anchor="middle">Share right</text>
{% for row in rows %}
{% set colour, fields = colours[(loop.index0 + 4) % 9], row.curve.bins|map(attribute="fields")|sum %}
<polyline points="{% for bin in row.curve.bins %}{{ x(bin.confidence) }},{{ y(bin.accuracy) }} {% endfor %}" fill="none" stroke="{{ colour }}"/>
{% for bin in row.curve.bins %}
<circle cx="{{ x(bin.confidence) }}" cy="{{ y(bin.accuracy) }}" r="{{ (2 + 8 * (bin.fields / fields) ** 0.5)|round(1) }}" fill="{{ colour }}"><title>{{ bin.fields }} fields</title></circle>
{% endfor %}
<circle cx="385" cy="{{ 28 + 18 * loop.index }}" r="5" fill="{{ colour }}"/>
<text x="396" y="{{ 32 + 18 * loop.index }}">{{ row.label|printable }}: calibration error {{ row.curve.calibration_error|fixed(2) }}</text>
{% endfor %}
{% endcall %}
