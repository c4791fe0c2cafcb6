// RUN: clml-opt %s -p 'device-set-target{target=adreno-740},opencl-hoist-indices' | filecheck %s
// RUN: clml-opt %s -p 'device-set-target{target=cpu},opencl-hoist-indices' | filecheck %s --check-prefix CPU

opencl.kernel @k(%y: !opencl.buffer<i32, write>) work_group [1] {
  %id = opencl.id global[0] : i32
  %zero = opencl.constant 0 : i32
  %one = opencl.constant 1 : i32
  %seven = opencl.constant 7 : i32
  scf.for %i = %zero to %id step %one : i32 {
    scf.for %j = %zero to %seven step %one : i32 {
      %fixed = opencl.index div %id, %seven : i32
      %outer = opencl.index add %fixed, %i : i32
      %risky = opencl.index div %seven, %id : i32
      %inner = opencl.index add %outer, %j : i32
      opencl.store %y[%inner], %risky
    }
  }
}

// CHECK:      %fixed =
// CHECK-NEXT: scf.for %i
// CHECK-NEXT:   %outer =
// CHECK-NEXT:   scf.for %j
// CHECK-NEXT:     %risky =
// CHECK-NEXT:     %inner =

// CPU:      scf.for %j
// CPU-NEXT:   %fixed =
