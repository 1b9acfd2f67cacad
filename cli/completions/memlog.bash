# shellcheck shell=bash
# Written by ./dev docs from the descriptions in cli/.

# These complete $word. $kept goes before each answer.
_memlog_words() {
  mapfile -t COMPREPLY < <(compgen -P "$kept" -W "$1" -- "$word")
}

_memlog_files() {
  if [[ -z $kept ]]; then
    compopt -o default
  else
    compopt -o filenames -o nospace
    mapfile -t COMPREPLY < <(compgen -P "$kept" -f -- "$word")
  fi
}

_memlog_programs() {
  compopt -o filenames
  mapfile -t COMPREPLY < <(compgen -c -- "$word")
}

_memlog_after_separator() {
  case $command in
    record) if [[ ${line#* -- } != *" "* ]]; then _memlog_programs; else _memlog_files; fi ;;
    *) _memlog_files ;;
  esac
}

_memlog_option_or_operand() {
  case $command:$word in
    record:-*) _memlog_words "-o --output --stop-after --max-size --step-marker --cpu-bfc --no-trace --records --no-records --no-agent --no-xla-dump -h --help" ;;
    watch:-*) _memlog_words "--interval --idle --json --step-kernel --run --process --step-marker --lines --input-format --strict -h --help" ;;
    summary:-*) _memlog_words "--step --phase --allocator --kernel --top --sort --format --json --step-kernel --run --process --step-marker --lines --input-format --strict --threads -h --help" ;;
    leaks:-*) _memlog_words "--buffers --step --phase --allocator --kernel --top --sort --format --json --step-kernel --run --process --step-marker --lines --input-format --strict --threads -h --help" ;;
    peak:-*) _memlog_words "--buffers --step --phase --allocator --kernel --top --sort --format --json --step-kernel --run --process --step-marker --lines --input-format --strict --threads -h --help" ;;
    steps:-*) _memlog_words "--calls --step --phase --allocator --kernel --top --sort --format --json --step-kernel --run --process --step-marker --lines --input-format --strict --threads -h --help" ;;
    kernels:-*) _memlog_words "--by --depth --step --phase --allocator --kernel --top --sort --format --json --step-kernel --run --process --step-marker --lines --input-format --strict --threads -h --help" ;;
    timeline:-*) _memlog_words "--min-bytes --step --phase --allocator --kernel --top --format --json --step-kernel --run --process --step-marker --lines --input-format --strict --threads -h --help" ;;
    forecast:-*) _memlog_words "--limit --batch --batch-sizes --allocator --format --json --step-kernel --run --process --step-marker --lines --input-format --strict --threads -h --help" ;;
    oom:-*) _memlog_words "--request --limit --failure --allocator --top --sort --format --json --step-kernel --run --process --step-marker --lines --input-format --strict --threads -h --help" ;;
    chunks:-*) _memlog_words "--state --history --failure --allocator --kernel --top --sort --format --json --step-kernel --run --process --step-marker --lines --input-format --strict --threads -h --help" ;;
    check:-*) _memlog_words "--max-peak --no-leaks --max-leak-per-step --max-rss --max-rss-growth --baseline --max-increase --ignore --warmup --allow-truncated --allocator --save-baseline --junit --config --format --json --step-kernel --run --process --step-marker --lines --input-format --strict --threads -h --help" ;;
    diff:-*) _memlog_words "--step --phase --allocator --kernel --against --top --sort --format --json --step-kernel --run --process --step-marker --lines --input-format --strict --threads -h --help" ;;
    report:-*) _memlog_words "-o --output --step --phase --allocator --step-kernel --run --process --step-marker --lines --input-format --strict --threads -h --help" ;;
    export:-*) _memlog_words "--to -o --output --metric --min-bytes --step --phase --allocator --kernel --step-kernel --run --process --step-marker --lines --input-format --strict --threads -h --help" ;;
    convert:-*) _memlog_words "-o --output --to --max-size --step-marker --lines --input-format --strict --threads -h --help" ;;
    *) _memlog_files ;;
  esac
}

_memlog() {
  # COMP_WORDS is split at "=" or not, as COMP_WORDBREAKS says, so the line is split here. The dot is the cursor.
  local typed
  read -r -a typed <<<"${COMP_LINE:0:COMP_POINT}."
  local command=${typed[1]} previous=${typed[-2]} word=${typed[-1]%.} line=${typed[*]} kept=""
  if ((${#typed[@]} == 2)); then
    _memlog_words "record watch summary leaks peak steps kernels timeline forecast oom chunks check diff report export convert --help --version"
    return
  fi
  if [[ $line == *" -- "* ]]; then
    _memlog_after_separator
    return
  fi
  if [[ $word == --*=* ]]; then
    previous=${word%%=*}
    word=${word#*=}
    # $2 is what an answer replaces.
    if [[ $2 == "$previous="* ]]; then kept=$previous=; fi
  fi
  case $command:$previous in
    record:-o | record:--output) _memlog_files ;;
    record:--stop-after | record:--max-size | record:--step-marker) ;;
    watch:--input-format) _memlog_words "delimited bare text notebook dump xplane pprof" ;;
    watch:--interval | watch:--idle | watch:--step-kernel | watch:--run | watch:--process | watch:--step-marker | watch:--lines) ;;
    summary:--format) _memlog_words "table json csv markdown" ;;
    summary:--input-format) _memlog_words "delimited bare text notebook dump xplane pprof" ;;
    summary:--step | summary:--phase | summary:--allocator | summary:--kernel | summary:--top | summary:--sort | summary:--step-kernel | summary:--run | summary:--process | summary:--step-marker | summary:--lines | summary:--threads) ;;
    leaks:--format) _memlog_words "table json csv markdown" ;;
    leaks:--input-format) _memlog_words "delimited bare text notebook dump xplane pprof" ;;
    leaks:--step | leaks:--phase | leaks:--allocator | leaks:--kernel | leaks:--top | leaks:--sort | leaks:--step-kernel | leaks:--run | leaks:--process | leaks:--step-marker | leaks:--lines | leaks:--threads) ;;
    peak:--format) _memlog_words "table json csv markdown" ;;
    peak:--input-format) _memlog_words "delimited bare text notebook dump xplane pprof" ;;
    peak:--step | peak:--phase | peak:--allocator | peak:--kernel | peak:--top | peak:--sort | peak:--step-kernel | peak:--run | peak:--process | peak:--step-marker | peak:--lines | peak:--threads) ;;
    steps:--format) _memlog_words "table json csv markdown" ;;
    steps:--input-format) _memlog_words "delimited bare text notebook dump xplane pprof" ;;
    steps:--step | steps:--phase | steps:--allocator | steps:--kernel | steps:--top | steps:--sort | steps:--step-kernel | steps:--run | steps:--process | steps:--step-marker | steps:--lines | steps:--threads) ;;
    kernels:--by) _memlog_words "kernel scope dtype shape layer line role" ;;
    kernels:--format) _memlog_words "table json csv markdown" ;;
    kernels:--input-format) _memlog_words "delimited bare text notebook dump xplane pprof" ;;
    kernels:--depth | kernels:--step | kernels:--phase | kernels:--allocator | kernels:--kernel | kernels:--top | kernels:--sort | kernels:--step-kernel | kernels:--run | kernels:--process | kernels:--step-marker | kernels:--lines | kernels:--threads) ;;
    timeline:--format) _memlog_words "table json csv markdown" ;;
    timeline:--input-format) _memlog_words "delimited bare text notebook dump xplane pprof" ;;
    timeline:--min-bytes | timeline:--step | timeline:--phase | timeline:--allocator | timeline:--kernel | timeline:--top | timeline:--step-kernel | timeline:--run | timeline:--process | timeline:--step-marker | timeline:--lines | timeline:--threads) ;;
    forecast:--format) _memlog_words "table json csv markdown" ;;
    forecast:--input-format) _memlog_words "delimited bare text notebook dump xplane pprof" ;;
    forecast:--limit | forecast:--batch | forecast:--batch-sizes | forecast:--allocator | forecast:--step-kernel | forecast:--run | forecast:--process | forecast:--step-marker | forecast:--lines | forecast:--threads) ;;
    oom:--format) _memlog_words "table json csv markdown" ;;
    oom:--input-format) _memlog_words "delimited bare text notebook dump xplane pprof" ;;
    oom:--request | oom:--limit | oom:--failure | oom:--allocator | oom:--top | oom:--sort | oom:--step-kernel | oom:--run | oom:--process | oom:--step-marker | oom:--lines | oom:--threads) ;;
    chunks:--state) _memlog_words "all in-use free" ;;
    chunks:--format) _memlog_words "table json csv markdown" ;;
    chunks:--input-format) _memlog_words "delimited bare text notebook dump xplane pprof" ;;
    chunks:--failure | chunks:--allocator | chunks:--kernel | chunks:--top | chunks:--sort | chunks:--step-kernel | chunks:--run | chunks:--process | chunks:--step-marker | chunks:--lines | chunks:--threads) ;;
    check:--format) _memlog_words "table json csv markdown" ;;
    check:--input-format) _memlog_words "delimited bare text notebook dump xplane pprof" ;;
    check:--baseline | check:--save-baseline | check:--junit | check:--config) _memlog_files ;;
    check:--max-peak | check:--max-leak-per-step | check:--max-rss | check:--max-rss-growth | check:--max-increase | check:--ignore | check:--warmup | check:--allocator | check:--step-kernel | check:--run | check:--process | check:--step-marker | check:--lines | check:--threads) ;;
    diff:--format) _memlog_words "table json csv markdown" ;;
    diff:--input-format) _memlog_words "delimited bare text notebook dump xplane pprof" ;;
    diff:--step | diff:--phase | diff:--allocator | diff:--kernel | diff:--against | diff:--top | diff:--sort | diff:--step-kernel | diff:--run | diff:--process | diff:--step-marker | diff:--lines | diff:--threads) ;;
    report:--input-format) _memlog_words "delimited bare text notebook dump xplane pprof" ;;
    report:-o | report:--output) _memlog_files ;;
    report:--step | report:--phase | report:--allocator | report:--step-kernel | report:--run | report:--process | report:--step-marker | report:--lines | report:--threads) ;;
    export:--to) _memlog_words "perfetto pprof folded" ;;
    export:--metric) _memlog_words "peak allocated leaked" ;;
    export:--input-format) _memlog_words "delimited bare text notebook dump xplane pprof" ;;
    export:-o | export:--output) _memlog_files ;;
    export:--min-bytes | export:--step | export:--phase | export:--allocator | export:--kernel | export:--step-kernel | export:--run | export:--process | export:--step-marker | export:--lines | export:--threads) ;;
    convert:--to) _memlog_words "delimited text jsonl" ;;
    convert:--input-format) _memlog_words "delimited bare text notebook dump xplane pprof" ;;
    convert:-o | convert:--output) _memlog_files ;;
    convert:--max-size | convert:--step-marker | convert:--lines | convert:--threads) ;;
    *) _memlog_option_or_operand ;;
  esac
}
complete -F _memlog memlog
