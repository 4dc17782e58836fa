module example.com/{{package}}

go 1.25

require berth.dev/berth v0.1.0

require go.bytecodealliance.org/pkg v0.2.3 // indirect

replace berth.dev/berth => ./berth
