var M=class extends Error{kind;constructor(e,t){super(t),this.kind=e}get final(){return["gone","expired","dead"].includes(this.kind)}};var W=600,ue=15e3,he=3e3,pe=4,T="no longer live: the kernel has stopped or restarted",H=class{dead;#s;#i;#t=Math.random().toString(36).slice(2);#n=new Map;#o=0;constructor(e,t){this.#s=e;let o=e.widget_manager?.kernel??void 0;this.#i=o;let r=new AbortController;this.dead=r.signal;let a=()=>{r.abort();for(let s of this.#n.values())s({error:{kind:"dead",message:T}})},i=()=>{(o?.isDisposed||/restarting|dead/.test(o?.status??""))&&a()};e.on("msg:custom",s=>this.#n.get(s.id??s.welcome??"")?.(s)),e.on("comm_live_update",a);for(let s of[o?.statusChanged,o?.disposed])s?.connect(i),t.addEventListener("abort",()=>s?.disconnect(i))}get#e(){return this.#i?.status==="busy"}greet(){return new Promise(e=>{let t=0,o=()=>{t>0&&this.#e||(++t===pe&&clearInterval(r),this.#s.send({hello:this.#t}))},r=setInterval(o,he);this.#n.set(this.#t,()=>{clearInterval(r),this.#n.delete(this.#t),e()}),o()})}link(e,t=Promise.resolve()){return{request:(o,r={},a)=>this.#l({view:e,method:o,params:r},t,a)}}#l(e,t,o){if(this.dead.aborted)return Promise.reject(new M("dead",T));let r=`${this.#t}-${++this.#o}`;return new Promise((a,i)=>{let s=0,l=setInterval(()=>{o?.(this.#e?"waiting: the kernel is busy":"waiting for the kernel"),s=this.#e?0:s+W,!(s<ue)&&c({error:{kind:"silent",message:"the kernel is not answering"}})},W),c=({result:d,error:h})=>{clearInterval(l),this.#n.delete(r),h?i(new M(h.kind,h.message)):a(d)};this.#n.set(r,c),t.then(()=>this.#n.has(r)&&this.#s.send({id:r,...e}))})}};function D(n,e,t,o){let r=n.greet(),a=new WeakSet,i=new WeakMap,s=new Set,l=new IntersectionObserver(u=>{for(let{target:b,isIntersecting:y}of u){let g=/\bnbt-view-(\d+)/.exec(b.className)?.[1];if(!(!y||!g||i.has(b))){l.unobserve(b),i.set(b,t(b,n.link(g,r)));for(let v of s)v.deref()||s.delete(v);s.add(new WeakRef(b))}}},{rootMargin:"200px"}),c=document.getElementsByClassName(e),d=()=>{for(let u of c)a.has(u)||l.observe(u),a.add(u)},h=0,m=new MutationObserver(()=>{h||=window.setTimeout(()=>{h=0,d()},30)});m.observe(document.body,{childList:!0,subtree:!0}),d();let f=u=>{clearTimeout(h),m.disconnect(),l.disconnect();for(let b of s){let y=b.deref();y&&i.get(y)?.stop(u)}s.clear()};n.dead.addEventListener("abort",()=>f(T)),o.addEventListener("abort",()=>f())}function j(n,e,t,o){e.innerHTML=t;let r=e.firstElementChild;if(r.style.color="var(--jp-content-font-color1, inherit)",!r.classList.contains("nbt-can-live"))return;let a=o(r,n.link("")),i=new AbortController;return n.dead.addEventListener("abort",()=>a.stop(T),{signal:i.signal}),()=>{i.abort(),a.stop()}}var q=`.row {
  display: flex;
  flex-wrap: wrap;
  align-items: center;
  gap: 2px 10px;
}

.small {
  font-size: 11px;
  line-height: 16px;
}

.muted {
  opacity: 0.65;
}

.warning {
  color: #b47300;
}

code {
  font:
    11px / 16px Menlo,
    Consolas,
    monospace;
}

.beside {
  display: flex;
  flex-wrap: wrap;
  align-items: flex-start;
  gap: 4px 24px;
}

slot[name="drawing"] {
  display: block;
  min-width: 0;
  margin-top: 9px;
}

.slice > .row {
  max-width: 400px;
  margin-bottom: 3px;
  gap: 3px 5px;
}

.pane {
  position: relative;
  display: flex;
  gap: 5px;
  margin: 2px 0;
}

.scale {
  display: flex;
  gap: 5px;
}

/* The pane grows as it zooms, and its scale with it. */
.scale > * {
  min-height: 100%;
}

canvas {
  flex: none;
  cursor: crosshair;
  outline-offset: 1px;
  user-select: none;
}

canvas.zoomed {
  touch-action: none;
}

canvas.zoomed:active {
  cursor: grabbing;
}

canvas.outdated {
  opacity: 0.35;
  transition: opacity 0.1s 0.15s;
}

.readout {
  position: absolute;
  z-index: 1;
  transform: translateY(calc(-100% - 4px));
  padding: 3px 8px;
  border: 1px solid rgba(128, 128, 128, 0.4);
  border-radius: 6px;
  background: var(--jp-layout-color1, Canvas);
  box-shadow: 0 2px 6px rgba(0, 0, 0, 0.15);
  font-size: 11px;
  line-height: 16px;
  white-space: nowrap;
  pointer-events: none;
}

.readout code {
  font-size: 12px;
}

.readout div {
  opacity: 0.65;
}

button,
.stepper {
  padding: 0 7px;
  border: 1px solid rgba(128, 128, 128, 0.35);
  border-radius: 5px;
  background: none;
  color: inherit;
  font: inherit;
  font-size: 12px;
  line-height: 17px;
}

button {
  cursor: pointer;
}

button:hover {
  background: rgba(128, 128, 128, 0.15);
}

button:disabled {
  opacity: 0.5;
}

.stepper {
  display: inline-flex;
  align-items: center;
  padding-right: 1px;
}

.stepper button {
  padding: 0 4px;
  border: 0;
}

input {
  padding: 0;
  border: 0;
  background: none;
  color: inherit;
  font: inherit;
  font-weight: 600;
  text-align: center;
  appearance: textfield;
}

input::-webkit-inner-spin-button {
  appearance: none;
}

.zoom {
  display: inline-flex;
  gap: 3px;
  opacity: 0.5;
  transition: opacity 0.15s;
}

.zoom button {
  font-size: 11px;
  line-height: 14px;
}

.zoom:focus-within,
.zoom:hover {
  opacity: 1;
}

progress {
  width: 120px;
  accent-color: #5b8fc9;
}

:is(div, span, code, slot, progress)[hidden] {
  display: none;
}
`;function p(n,e={},...t){let o=document.createElement(n);for(let[r,a]of Object.entries(e))o.setAttribute(r,a);return o.append(...t),o}function w(n,e,t){let o=p("button",{type:"button","aria-label":e,title:e},n);return o.addEventListener("click",t),o}function P(n,e,t){Object.assign(n,{role:"button",tabIndex:0,title:e}),n.style.cursor="pointer",n.dataset.lmSuppressShortcuts="",n.addEventListener("click",t),n.addEventListener("keydown",o=>{o.key!=="Enter"&&o.key!==" "||(o.preventDefault(),t())})}var A;function S(n,...e){A||(A=new CSSStyleSheet,A.replaceSync(q));let t=n.attachShadow({mode:"open"});return t.adoptedStyleSheets=[A],t.append(...e),t.addEventListener("focusin",()=>n.setAttribute("data-lm-suppress-shortcuts","")),t.addEventListener("keydown",o=>{o.key==="Escape"&&n.closest(".jp-Cell")?.focus()}),n}function be(n="",e=""){return typeof n=="number"&&typeof e=="number"?n-e:String(n).localeCompare(String(e),void 0,{numeric:!0})}function Y(n,e,t,o){let r=[...n.querySelectorAll(".nbt-sort")],a=[...n.querySelectorAll(".nbt-row")].map((c,d)=>({row:c,keys:e[d]})),i=p("span",{"aria-hidden":"true"}),s=()=>t.get(o),l=()=>{let c=s();if(!c)return;let{column:d,descending:h}=c;a.sort((m,f)=>be(m.keys?.[d],f.keys?.[d])*(h?-1:1)),n.append(...a.map(({row:m})=>m)),i.textContent=h?" \u25BE":" \u25B4",r[d]?.append(i)};r.forEach((c,d)=>{P(c,`sort by ${c.textContent}`,()=>{let h=s(),m=typeof e[0]?.[d]=="number",f=h?.column===d?!h.descending:m;t.set(o,{column:d,descending:f}),l()})}),l()}function G(n,e){let t=w("refresh","refresh",async()=>{t.disabled=!0,n.choices.set("refreshed",!0),await n.reopen("refresh"),t.disabled=!1}),o=S(p("span",{style:"margin-left:auto"}),t);n.card.querySelector(".nbt-head")?.append(o),n.choices.delete("refreshed")&&t.focus({preventScroll:!0}),n.card.querySelectorAll(".nbt-table").forEach((r,a)=>{Y(r,e.tables[a]??[],n.choices,`sort ${a}`)})}function U(n,e,t){let o=p("input",{type:"number",min:"0",max:String(e-1),"aria-label":n,style:`width:${String(e-1).length+.4}ch`}),r=-1,a=l=>t((r+l+e)%e);return o.addEventListener("input",()=>{o.value&&o.validity.valid&&t(o.valueAsNumber)}),o.addEventListener("change",()=>{let l=Math.max(0,Math.min(e-1,Math.round(o.valueAsNumber)));o.value=String(Number.isNaN(l)?r:l),t(o.valueAsNumber)}),{element:p("span",{class:"stepper"},p("span",{class:"muted"},n),w("\u25C2",`previous on ${n}`,()=>a(-1)),o,w("\u25B8",`next on ${n}`,()=>a(1))),show:l=>{l!==r&&(o.value=String(l)),r=l}}}function F(n){let e=p("progress",{max:"1",value:"0",hidden:"","aria-label":"values read"}),t,o=a=>{t=a?Symbol():void 0,e.hidden=!a,r.textContent=r.ariaLabel=r.title=a?"stop":"read all"},r=w("read all","read all",async()=>{o(!t);let a=t;for(let i=!0;a&&t===a;i=!1){let s=await n.ask("finish",{restart:i});if(!s)return o(!1);if(e.value=s.progress,s.done)return n.reopen()}});return p("span",{class:"row"},r,e)}var N=(n,e,t)=>Math.max(e,Math.min(t,n)),E=class{size;homePool;#s;#i;#t;scale;start=0;constructor(e,t,o,r,a){this.size=e,this.homePool=t,this.#s=o/(Math.ceil(e/t)*t),this.#i=a,this.#t=r,this.scale=this.homeScale}get homeScale(){return Math.min(this.#s,this.#t/this.size)}get atHome(){return this.scale<=this.homeScale}get pixels(){return Math.max(1,Math.min(Math.round(this.size*this.scale),this.#t))}toPixel(e){return(e-this.start)*this.scale}indexAt(e){return N(Math.floor(this.start+e/this.scale),0,this.size-1)}setRoom(e){let t=this.atHome?0:this.scale;this.#t=e,this.zoom(t,0)}zoom(e,t){let o=this.start+t/this.scale;this.scale=N(e,this.homeScale,this.#i),this.moveTo(o-t/this.scale)}moveTo(e){this.start=N(e,0,Math.max(0,this.size-this.#t/this.scale))}centre(e){this.moveTo(Math.round(e+.5-this.pixels/this.scale/2))}get whole(){return{start:0,stop:this.size,pool:this.homePool}}stretch(e){if(this.atHome)return this.whole;let t=this.scale>=1?1:Math.min(this.homePool,Math.ceil(2/this.scale)),o=this.pixels/this.scale,r=Math.floor(Math.max(0,this.start-o*e)/t),a=Math.ceil((this.start+o*(1+e))/t-1e-9);return{start:r*t,stop:Math.min(this.size,a*t),pool:t}}isCoveredBy(e){let t=this.stretch(0);return e.pool===t.pool&&e.start<=t.start&&e.stop>=t.stop}},k=({start:n,stop:e,pool:t})=>Math.ceil((e-n)/t);function X(n,e){let t,o=!1,r=i=>{let{left:s,top:l}=n.getBoundingClientRect();return[i.clientX-s,i.clientY-l]};n.addEventListener("pointerdown",i=>{i.button===0&&(n.setPointerCapture(i.pointerId),t=r(i),o=!0)}),n.addEventListener("pointermove",i=>{let[s,l]=r(i);t&&(e.panBy(t[0]-s,t[1]-l),t=[s,l]),e.pointAt(t?void 0:[s,l])}),n.addEventListener("lostpointercapture",()=>{t=void 0}),n.addEventListener("pointerleave",()=>{o=!1,e.pointAt()}),n.addEventListener("dblclick",i=>{i.stopPropagation(),e.zoomBy(i.shiftKey?1/4:4,...r(i))}),n.addEventListener("wheel",i=>{if(!(o||i.ctrlKey||i.metaKey))return;i.preventDefault();let s=i.deltaY*(i.deltaMode?30:1);e.zoomBy(2**(-Math.max(-40,Math.min(40,s))/60),...r(i))},{passive:!1});let a={ArrowLeft:()=>e.panBy(-48,0),ArrowRight:()=>e.panBy(48,0),ArrowUp:()=>e.panBy(0,-48),ArrowDown:()=>e.panBy(0,48),"+":()=>e.zoomBy(2),"=":()=>e.zoomBy(2),"-":()=>e.zoomBy(1/2),0:()=>e.reset()};n.addEventListener("keydown",i=>{let s=i.ctrlKey||i.metaKey||i.altKey?void 0:a[i.key];s&&(i.preventDefault(),i.stopPropagation(),s())})}function z(n){let e=!1,t=!1,o=async()=>{e=!0;try{do t=!1,await n();while(t)}finally{e=!1}};return()=>{e?t=!0:o()}}var J="#5b8fc9",Q=8,Z="11px Menlo, Consolas, monospace";function O(n,e){return[n.toPixel(e.start),k(e)*e.pool*n.scale]}function C(n,e,t){return n.toPixel(e.start+(t+.5)*e.pool)}function ee(n,e,t,o){n.beginPath(),n.arc(e,t,7,0,2*Math.PI);for(let[r,a]of[[4,"#fff"],[2,o]])n.lineWidth=r,n.strokeStyle=a,n.stroke()}function ge(n,e,t){n.beginPath();for(let o=0;o<e+t;o+=6)n.moveTo(o,0),n.lineTo(o-t,t);n.lineWidth=.7,n.strokeStyle="#999",n.stroke()}function te(n,e,t,o){n.imageSmoothingEnabled=!1;for(let i of e){let[[s,l],[c,d]]=[O(t,i.rows),O(o,i.columns)];n.clearRect(c,s,d,l),n.drawImage(i.picture,c,s,d,l)}n.globalCompositeOperation="destination-over",e.length&&ge(n,o.pixels,t.pixels),n.globalCompositeOperation="source-over";let r=e.at(-1);if(!r)return;if(o.scale>=30&&t.scale>=14){xe(n,r,t,o);return}let a=k(r.columns);for(let[i,s]of r.rings){let l=C(t,r.rows,Math.floor(i/a));ee(n,C(o,r.columns,i%a),l,s)}}var V=new WeakMap;function ye(n){let e=V.get(n);if(!e){let{naturalWidth:t,naturalHeight:o}=n.picture,r=new OffscreenCanvas(t,o).getContext("2d");r?.drawImage(n.picture,0,0),e=r?.getImageData(0,0,t,o).data??new Uint8ClampedArray,V.set(n,e)}return e}function xe(n,e,t,o){if(!e.short)return;let[r,a]=[k(e.columns),ye(e)];Object.assign(n,{font:Z,textAlign:"center",textBaseline:"middle"}),e.short.forEach((i,s)=>{if(n.measureText(i).width>o.scale-2)return;let[l=0,c=0,d=0]=a.subarray(4*s,4*s+3);n.fillStyle=.3*l+.59*c+.11*d>140?"#111":"#fff";let h=C(t,e.rows,Math.floor(s/r));n.fillText(i,C(o,e.columns,s%r),h+.5)})}function ne(n,e,t,o,r){let{low:a=[],high:i=[]}=e,s=e.columns.pool*o.scale,l=m=>C(o,e.columns,m),c=(m=0)=>t-Q-m*(t-2*Q);n.imageSmoothingEnabled=!1,n.globalAlpha=s>8?.45:1;let[d,h]=O(o,e.columns);n.drawImage(e.picture,d,0,h,t),n.globalAlpha=1,Object.assign(n,{fillStyle:J,strokeStyle:J,lineJoin:"round",font:Z}),n.lineWidth=s<3?1:1.5;for(let m=0;m<i.length;m++){let f=m;if(!((i[m]??-1)<0)){for(;(i[f+1]??-1)>=0;)f++;n.beginPath();for(let u=m;u<=f;u++)n.lineTo(l(u),c(i[u]));for(let u=f;u>=m;u--)n.lineTo(l(u),c(a[u]));n.fill(),n.stroke();for(let u=m;u<=f&&(s>=8||m===f);u++)n.beginPath(),n.arc(l(u),c(i[u]),2.2,0,2*Math.PI),n.fill();m=f}}Object.assign(n,{fillStyle:r,textAlign:"center",textBaseline:"middle"}),e.short?.forEach((m,f)=>{if(s<30||n.measureText(m).width>s-2)return;let u=(i[f]??-1)<0?.5:i[f]??0;n.fillText(m,l(f),c(u)+(u>.5?12:-11))});for(let[m,f]of s<30?e.rings:[]){let[u=-1,b=-1]=[a[m],i[m]];ee(n,l(m),c(b<0?.5:b>=1-u?b:u),f)}}function oe(n,e,t,o){if(o.scale<5||t.scale<5)return;let[r,a]=[o.toPixel(e.column),t.toPixel(e.row)];for(let[i,s]of[[1.5,"#fff"],[.5,"#111"]])n.lineWidth=1,n.strokeStyle=s,n.strokeRect(r+i,a+i,o.scale-2*i,t.scale-2*i)}var ve=n=>({start:n,stop:n.map(e=>e+1)}),I=class{element=p("div",{class:"readout",role:"tooltip",hidden:""});#s;#i;#t;#n="";constructor(e,t){this.#s=t,this.#i=z(async()=>{let o=this.#t,r=o&&await e.ask("probe",o);if(!r||o!==this.#t)return;let[a,i]=[t(o),r.index&&t(ve(r.index))];i?this.#o(`${i} = ${r.text}`,i===a?"":`stands out in ${a}`):this.#o(a,r.text??"zoom in for values")})}show(e,t,o,r){let a=this.#s(e),i=`${a} ${t}`;this.element.hidden=!1,i!==this.#n&&(this.#n=i,this.#t=t===void 0?e:void 0,this.#o(t===void 0?a:`${a} = ${t}`,""),this.#t&&this.#i()),this.element.style.left=`${o}px`,this.element.style.top=`${r}px`,this.#e()}hide(){this.element.hidden=!0,this.#t=void 0,this.#n=""}#o(e,t){this.element.replaceChildren(p("code",{},e),...t?[p("div",{},t)]:[]),this.#e()}#e(){this.element.style.marginLeft="0";let e=this.element.getRootNode().host.getBoundingClientRect().right,t=this.element.getBoundingClientRect().right-e;this.element.style.marginLeft=`${-Math.max(0,t)}px`}};function B(n,e,t,o){return n?[o]:[...e,t,o]}async function se(n,e,t,o){let r=t.leading.map(l=>({start:l,stop:l+1,pool:1})),a=B(e,r,t.rows,t.columns),i=await n.ask("tile",{start:a.map(l=>l.start),stop:a.map(l=>l.stop),pool:a.map(l=>l.pool),height:[o]});if(!i)return;let s=new Image;return s.src=i.image,await s.decode(),{...i,...t,picture:s}}function ie({rows:n,columns:e},t,o){let r=(i,s)=>i>=s.start&&i<s.stop,a=(i,s)=>Math.floor((i-s.start)/s.pool);if(!(!r(t,n)||!r(o,e)))return a(t,n)*k(e)+a(o,e)}var re=25,we=64,Me=175,ae=.3,Se="Drag to pan. To zoom: double-click, Ctrl and the wheel, or the + and - keys.",R=class{element;caption=p("div");onChange=()=>{};drifted=!1;leading;#s=p("canvas",{tabindex:"0",role:"img","aria-label":Se});#i=p("div",{class:"scale"});#t;#n;#o;#e;#l;#c;#d;#h;#m;#r;#p=0;constructor(e,t,o,r,a){let[i,s]=o.size,[l,c]=[d=>t.at(d)??1,d=>o.pool.at(d)??1];this.#n=t.length===1,this.#o=this.#n?new E(1,1,i,i,i):new E(l(-2),c(-2),i,Math.max(i,Me),re),this.#e=new E(l(-1),c(-1),s,r,we),this.leading=t.slice(0,-2).fill(0),this.#t=new I(e,a),this.element=p("div",{class:"pane"},this.#s,this.#i,this.#t.element),this.#l=z(()=>this.#g(e)),X(this.#s,this),this.#a()}get atHome(){return this.#o.atHome&&this.#e.atHome}get visible(){let[e,t]=[this.#o,this.#e].map(o=>({start:o.indexAt(0),stop:o.atHome?o.size:o.indexAt(o.pixels-.5)+1}));return this.#f(e,t)}setWidth(e){this.#e.setRoom(e),this.#a()}setLeading(e){String(e)!==String(this.leading)&&(this.leading=e,this.#r=void 0,this.#a())}jumpTo(e){this.setLeading(e.slice(0,-2)),this.#r={row:e.at(-2)??0,column:e.at(-1)??0},this.#m=void 0;for(let t of[this.#o,this.#e])t.zoom(1/0,0);this.#o.centre(this.#r.row),this.#e.centre(this.#r.column),this.#a()}zoomBy(e,t=this.#e.pixels/2,o=this.#o.pixels/2){let[r,a]=[this.#o.scale,this.#e.scale],i=this.#n||r>=re,s=e*(i?a:Math.min(r,a));this.#o.zoom(s,o),this.#e.zoom(s,t),this.#a()}panBy(e,t){this.#o.moveTo(this.#o.start+t/this.#o.scale),this.#e.moveTo(this.#e.start+e/this.#e.scale),this.#a()}reset(){this.#r=void 0,this.zoomBy(0)}pointAt(e){this.#m=e,this.#u()}#f(e,t){let o=this.leading.map(r=>r+1);return{start:B(this.#n,this.leading,e.start,t.start),stop:B(this.#n,o,e.stop,t.stop)}}#b(e){return e?.leading===this.leading}async#g(e){let{atHome:t,leading:o}=this,r=t?this.#c:this.#d,[a,i]=[this.#o,this.#e],s=r&&a.isCoveredBy(r.rows)&&i.isCoveredBy(r.columns);if(e.signal.aborted||this.#b(r)&&s)return;let l={leading:o,rows:a.stretch(ae),columns:i.stretch(ae)},c=await se(e,this.#n,l,a.pixels);c&&(t?this.#c=c:this.#d=c,this.drifted||=c.drifted,this.#u())}#a(){this.#l(),this.#u()}#u(){this.#p||=requestAnimationFrame(()=>{this.#p=0,this.#y(),this.onChange()})}#y(){let[e,t,o]=[this.#o,this.#e,this.#s],r=[this.#c,this.atHome?void 0:this.#d],a=r.filter(d=>this.#b(d)),i=a.length?a:r.filter(d=>d!==void 0).slice(-1),s=i.at(-1),l=s&&e.isCoveredBy(s.rows)&&t.isCoveredBy(s.columns);o.classList.toggle("outdated",!a.length),o.classList.toggle("zoomed",!this.atHome),o.ariaBusy=String(!(a.length&&l)),o.width=Math.round(t.pixels*devicePixelRatio),o.height=Math.round(e.pixels*devicePixelRatio),o.style.width=`${t.pixels}px`,o.style.height=`${e.pixels}px`;let c=o.getContext("2d");!c||!s||(c.scale(devicePixelRatio,devicePixelRatio),this.#n?ne(c,s,e.pixels,t,getComputedStyle(o).color):te(c,i,e,t),s!==this.#h&&(this.#h=s,this.#i.innerHTML=s.scale,this.caption.innerHTML=s.caption),this.#x(c,a.length&&l?s:void 0))}#x(e,t){let[o,r,a]=[this.#o,this.#e,this.#m],i=a&&{row:o.indexAt(a[1]),column:r.indexAt(a[0])};for(let u of[this.#r,i])u&&!this.#n&&oe(e,u,o,r);let s=i??this.#r,l=s&&t&&ie(t,s.row,s.column),c=s?r.toPixel(s.column+1):-1,d=s?o.toPixel(s.row+.5):-1,h=i||c>0&&c<=r.pixels+1&&d>0&&d<=o.pixels;if(!s||!t||l===void 0||!h){this.#t.hide();return}let m=(u,b,{pool:y})=>{let g=u-u%y;return{start:g,stop:Math.min(b.size,g+y)}},f=this.#f(m(s.row,o,t.rows),m(s.column,r,t.columns));this.#t.show(f,t.exact?.[l],c+6,Math.min(d,o.pixels))}};function le(n,e,{pool:t,columns:o,gap:r},a){let i=n.querySelector("img"),s=t.map((b,y)=>Math.ceil((e[y]??1)/b)),l=s.reduce((b,y)=>b*y,1),c=Math.ceil(l/o),[d,h]=["width","height"].map(b=>Number(i.getAttribute(b))),[m,f]=[(d+r)/o,(h+r)/c],u=p("div",{class:"nbt-open-panel",style:"position:absolute;outline:2px solid #2f6fb7;border-radius:1px;pointer-events:none"});return n.append(u),Object.assign(n.style,{position:"relative",cursor:"pointer",width:"fit-content"}),i.addEventListener("click",b=>{let y=Math.floor(b.offsetX*d/i.clientWidth/m),g=Math.floor(b.offsetY*h/i.clientHeight/f)*o+y;if(g>=l)return;let v={start:e.map(()=>0),stop:[...e]};for(let x=s.length-1;x>=0;x--){let[L=1,K=1,me=1]=[s[x],t[x],e[x]],$=g%L*K;[v.start[x],v.stop[x]]=[$,Math.min(me,$+K)],g=Math.floor(g/L)}a(v)}),b=>{let y=b.reduce((v,x,L)=>v*(s[L]??1)+Math.floor(x/(t[L]??1)),0),g=(v,x)=>`${100*v/x}%`;Object.assign(u.style,{left:g(y%o*m,d),top:g(Math.floor(y/o)*f,h),width:g(m-r,d),height:g(f-r,h)})}}var Te=576,Ee=320,ke=80;function Le({shape:n,axes:e,rank:t}){return({start:o,stop:r})=>{let a=Array.from({length:t},()=>"0");return e.forEach((i,s)=>{let[l=0,c=0]=[o[s],r[s]];a[i]=c-l===1?`${l}`:c-l===n[s]?":":`${l}:${c}`}),`[${a.join(", ")}]`}}function ce(n,e){let{card:t}=n,o=t.querySelector(".nbt-figure"),r=e.shape.length>2,a=Le(e),i=()=>{let g=o.clientWidth?o.clientWidth-ke:1/0;return Math.max(120,Math.min(r?Ee:Te,g))},s=new R(n,e.shape,e.home,i(),a),l=new ResizeObserver(()=>s.setWidth(i()));l.observe(o),n.signal.addEventListener("abort",()=>l.disconnect());let c=p("code",{class:"place"}),d=p("span",{class:"muted"}),h=p("span",{class:"zoom"},w("\u2212","zoom out",()=>s.zoomBy(1/3)),w("+","zoom in",()=>s.zoomBy(3)),w("fit","show the whole slice",()=>s.reset())),[m,f]=o.children;[m.slot,f.slot]=["drawing","caption"];let u=p("slot",{name:"caption"}),b=p("div",{class:"row small"},s.caption,c,d);t.firstElementChild?.append(S(p("span"),h));let y=g=>{};if(r){let g=Ce(n,e,s,m);y=g.show;let v=p("div",{class:"slice"},g.element,s.element),x=p("div",{class:"beside"},p("slot",{name:"drawing"}),v);b.prepend(p("span",{class:"muted"},"slice")),S(o,x,u,b)}else b.prepend(u),S(o,s.element,b);s.onChange=()=>{y(s.leading);let g=!r&&s.atHome;u.hidden=!r&&!g,s.caption.hidden=c.hidden=g,c.textContent=a(s.visible),d.hidden=!e.current,d.className=s.drifted?"warning":"muted",d.textContent=s.drifted?"current values, changed since this card":g?"zoom shows current values":"current values"},s.onChange(),t.querySelectorAll(".nbt-finding").forEach((g,v)=>{let x=e.findings[v];x&&P(g,"jump to it",()=>s.jumpTo(x))}),e.unfinished&&t.firstElementChild?.append(S(p("span"),F(n)))}function Ce(n,e,t,o){let r=e.shape.slice(0,-2).map((c,d)=>U(`axis ${e.axes[d]}`,c,h=>{t.setLeading(t.leading.with(d,h)),l(t.leading)})),a=async c=>{if(t.setLeading(c.start.slice(0,-2)),e.panels.pool.every(m=>m===1))return;let d=t.leading,h=(await n.ask("probe",c))?.index;h&&t.leading===d&&t.setLeading(h.slice(0,-2))},i=o.querySelector(".nbt-picture"),s=le(i,e.shape,e.panels,a),l=c=>{s(c);for(let[d,h]of r.entries())h.show(c[d]??0)};return{element:p("div",{class:"row"},...r.map(c=>c.element)),show:l}}var de=Symbol.for("nbtensor.mounted");function _(n,e){n[de]?.stop();for(let h of n.querySelectorAll(".nbt-status"))h.remove();let t=n.innerHTML,o,r=!1,a=new Map,i=p("div",{class:"nbt-status",role:"status",style:"font-size:11px;line-height:16px;color:#b47300"}),s=h=>{i.textContent=h,i.parentNode!==n&&n.append(i)},l=h=>{r||(r=!0,o?.abort(),o&&(n.innerHTML=t),n.classList.remove("nbt-live"),h?s(h):i.remove())},c=async(h,m)=>{let f=u=>!r&&(o||n.matches(":hover"))&&s(u);try{let u=await e.request(h,m,f);return r?void 0:(i.textContent="",u)}catch(u){if(!(u instanceof M))throw u;u.final?l(u.message):r||s(u.message);return}},d=async(h="open")=>{let m=await c(h);if(!m)return;m.card&&(t=He(m.card)),(o||m.card)&&(n.innerHTML=t),o?.abort(),o=new AbortController;let f={card:n,signal:o.signal,choices:a,ask:c,reopen:d};m.kind==="memory"?G(f,m):ce(f,m),n.classList.add("nbt-live")};return d(),n[de]={stop:l},{stop:l}}function He(n){let e=p("template");return e.innerHTML=n,e.content.firstElementChild?.innerHTML??""}var Lt=()=>{let n;return{initialize({model:e}){let t=new AbortController;return n=new H(e,t.signal),e.get("_token")&&D(n,e.get("_token"),_,t.signal),()=>t.abort()},render({model:e,el:t}){return j(n,t,e.get("_card"),_)}}};export{Lt as default};
