# One row of docs/performance.md, from lines of: peer, size, Lockstep's time, that peer's time.
# Of several sweeps with one peer, a size takes the one with the median ratio. Of several peers, it
# takes the one that does best.

function name_of(size) {
  if (size >= 2 ^ 20) return sprintf("%.4g MiB", size / 2 ^ 20)
  return size >= 2 ^ 10 ? sprintf("%.4g KiB", size / 2 ^ 10) : size " B"
}

function heading() {
  printf "\n| %s | Ratio | Worst |", title
  for (i = 1; i in shown; i++) printf " %s |", name_of(shown[i])
  printf "\n|---|--:|---|"
  for (i = 1; i in shown; i++) printf "--:|"
  print ""
}

function time_of(microseconds) {
  return sprintf(microseconds < 1 ? "%.2f" : microseconds < 100 ? "%.1f" : "%.0f", microseconds)
}

# With a title, it prints the table's heading instead. `sizes` are those that get a column.
BEGIN {
  split(sizes == "" ? "8 1024 32768 1048576 16777216 268435456" : sizes, shown)
  if (title != "") exit
}

{
  for (at = ++runs[$1, $2]; at > 1 && ratios[line[$1, $2, at - 1]] > $4 / $3; at--)
    line[$1, $2, at] = line[$1, $2, at - 1]
  line[$1, $2, at] = NR
  ratios[NR] = $4 / $3
  times[NR] = time_of($3) " / " time_of($4)
}

END {
  if (title != "") {
    heading()
    exit
  }
  for (key in runs) {
    split(key, part, SUBSEP)
    median = line[key, int((runs[key] + 1) / 2)]
    if (!(part[2] in best) || ratios[median] < ratios[best[part[2]]]) best[part[2]] = median
  }
  for (size in best) {
    sum += log(ratios[best[size]])
    if (!count++ || ratios[best[size]] < ratios[best[worst]]) worst = size
  }
  printf "| %s | %.2f | %.2f at %s |", label, exp(sum / count), ratios[best[worst]], name_of(worst + 0)
  for (i = 1; i in shown; i++) printf " %s |", shown[i] in best ? times[best[shown[i]]] : ""
  print ""
}
