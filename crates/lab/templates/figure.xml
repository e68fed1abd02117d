{% set colours = ["#2b8a3e", "#f0b429", "#c92a2a", "#5f3dc4", "#1f5fbf", "#15aabf", "#d6336c", "#8d6e3f", "#adb5bd"] %}
{% macro labels_width(rows) %}{{ 20 + 7 * (rows|map(attribute="label")|map("length")|max) }}{% endmacro %}
{% macro frame(title, width, height) %}
<svg xmlns="http://www.w3.org/2000/svg" width="{{ width }}" height="{{ height }}" viewBox="0 0 {{ width }} {{ height }}" role="img" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#1c2430">
<title>{{ title }}</title>
<rect width="{{ width }}" height="{{ height }}" fill="#fff"/>
<text x="10" y="20" font-size="14" font-weight="bold">{{ title }}</text>
{{ caller() }}</svg>
{% endmacro %}
